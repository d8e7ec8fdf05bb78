import { writeFileSync } from 'fs';
import { generateCrd } from './crd';
import { generateFieldReference } from './field-reference';

writeFileSync('crds/streamingjobs.yaml', generateCrd());
writeFileSync('helm/doris-streaming-operator/files/crd.yaml', generateCrd());
writeFileSync('docs/fields.md', generateFieldReference());
