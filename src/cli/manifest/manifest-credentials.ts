import { z } from 'zod';
import { Credentials, parseAndRegisterSecret } from '../../api/credentials';
import type { SpecProblem } from '../../api/rules';
import type { CertificateRef, KeyRef } from '../../api/spec';
import { StallError } from '../../common/errors';
import type { InputProblem } from '../input';
import type { ManifestDocument } from './documents';
import { parseFields } from './typed-fields';

type Kind = 'Secret' | 'ConfigMap';

// Values are validated individually, and only if the job uses them.
const dataSchema = z.record(z.unknown()).default({});
const secretOrConfigMapSchema = z
  .object({
    apiVersion: z.unknown(),
    kind: z.unknown(),
    metadata: z.unknown(),
    type: z.unknown(),
    immutable: z.unknown(),
    data: dataSchema,
    stringData: dataSchema,
    binaryData: dataSchema,
  })
  .strict();

/** The Secrets and ConfigMaps in the same file as a job. */
export class ManifestCredentials implements Credentials {
  /** The problems in the objects that have been looked up. */
  readonly problems: InputProblem[] = [];

  constructor(
    private readonly documents: ManifestDocument[],
    private readonly namespace?: string,
  ) {}

  async getSecret(ref: KeyRef | undefined): Promise<string> {
    return ref ? parseAndRegisterSecret(this.readValue('Secret', ref)) : '';
  }

  async getCertificate(ref: CertificateRef | undefined): Promise<string | undefined> {
    if (ref?.secretKeyRef) return this.readValue('Secret', ref.secretKeyRef);
    return ref?.configMapKeyRef && this.readValue('ConfigMap', ref.configMapKeyRef);
  }

  /** Returns a problem for each reference in `specPart` whose object or key does not exist. */
  findUnresolvedReferences(specPart: unknown, path: string): SpecProblem[] {
    if (typeof specPart !== 'object' || specPart === null) return [];
    return Object.entries(specPart).flatMap(([key, value]) => {
      const field = `${path}.${key}`;
      if (!key.endsWith('Ref') || value?.key === undefined)
        return this.findUnresolvedReferences(value, field);
      const found = this.findValue(key === 'configMapKeyRef' ? 'ConfigMap' : 'Secret', value);
      return typeof found === 'string' ? [] : [{ field, message: `names ${found.missing}` }];
    });
  }

  private readValue(kind: Kind, ref: KeyRef): string {
    const found = this.findValue(kind, ref);
    if (typeof found === 'string') return found;
    throw new StallError('MissingCredentials', `The job needs ${found.missing}`);
  }

  private findValue(kind: Kind, { name, key }: KeyRef): string | { missing: string } {
    // If two objects have the same name, the later one wins, as with `kubectl apply`.
    const document = [...this.documents].reverse().find((candidate) => {
      const namespace = candidate.namespace ?? this.namespace;
      const isInNamespace = namespace === (this.namespace ?? namespace);
      return candidate.kind === kind.toLowerCase() && candidate.name === name && isInNamespace;
    });
    if (!document) {
      return { missing: `${kind} ${name}, which is not in the file; add it after a line of ---` };
    }
    const recordProblem = (field: string, cause: string) => {
      const message = `${kind} ${name}: ${field} ${cause}`;
      if (!this.problems.some((problem) => problem.message === message)) {
        this.problems.push({ line: document.getFieldLine(field), message });
      }
      return '';
    };
    const { value: fields, problems } = parseFields(secretOrConfigMapSchema, document.value);
    if (!fields) return recordProblem(problems[0].field, problems[0].message);

    const [plainSection, encoded] =
      kind === 'Secret' ? (['stringData', 'data'] as const) : (['data', 'binaryData'] as const);
    const section = [plainSection, encoded].find((sectionName) =>
      Object.hasOwn(fields[sectionName], key),
    );
    if (!section) return { missing: `key ${key}, which ${kind} ${name} does not have` };
    const value = fields[section][key];
    const field = `${section}.${key}`;
    if (typeof value !== 'string') return recordProblem(field, 'must be text; put it in quotes');
    if (section === plainSection) return value;
    return (
      decodeBase64(value) ??
      recordProblem(field, `is not text in Base64; plain text goes in ${plainSection}`)
    );
  }
}

/** Node.js skips invalid Base64, so the result is validated by encoding it again. */
function decodeBase64(encoded: string): string | undefined {
  const text = Buffer.from(encoded, 'base64').toString();
  return Buffer.from(text).toString('base64') === encoded.replace(/\s/g, '') ? text : undefined;
}
