import { stringify } from 'yaml';
import { GROUP, KIND, PLURAL, SHORT_NAME, VERSION } from '../../src/api/resource';
import { OFFSET_KEYWORDS, SOURCE_KINDS } from '../../src/api/rules';
import { jobSpec } from '../../src/api/spec';
import { jobStatus } from '../../src/api/status';
import { Schema, buildStructuralSchema } from './open-api';

const COLUMNS = [
  { name: 'Ready', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  { name: 'Phase', type: 'string', jsonPath: '.status.phase' },
  { name: 'Reason', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
  { name: 'Lag', type: 'integer', jsonPath: '.status.lagSeconds', description: 'In seconds.' },
  { name: 'Rows', type: 'integer', jsonPath: '.status.loadStatistic.scannedRows' },
  { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  { name: 'Offset', type: 'string', jsonPath: '.status.currentOffset', priority: 1 },
  { name: 'Message', type: 'string', jsonPath: '.status.errorMsg', priority: 1 },
];

export function generateCrd(): string {
  const status = buildStructuralSchema(jobStatus, { keepUnknown: false });
  const openAPIV3Schema = {
    type: 'object',
    description: 'Loads a database or a bucket into Apache Doris, continuously.',
    required: ['spec'],
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object' },
      spec: { description: 'What to load, and where to.', ...buildSpecSchema() },
      status: {
        description: 'Written by the operator. It stores the checkpoint.',
        // A job that the operator has not yet reconciled must not appear healthy.
        default: { observedGeneration: -1 },
        ...status,
      },
    },
  };
  const definition = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${PLURAL}.${GROUP}` },
    spec: {
      group: GROUP,
      scope: 'Namespaced',
      names: { kind: KIND, plural: PLURAL, singular: KIND.toLowerCase(), shortNames: [SHORT_NAME] },
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: COLUMNS,
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
  const yaml = stringify(definition, {
    aliasDuplicateObjects: false,
    version: '1.1',
    directives: false,
  });
  return `# Made from src/api by \`npm run generate\`.\n${yaml}`;
}

/** Adds the rules of src/api/rules.ts that need no CEL, which Kubernetes 1.24 disables. */
function buildSpecSchema(): Schema {
  const spec = buildStructuralSchema(jobSpec, { keepUnknown: true });
  const getField = (path: string) =>
    path.split('.').reduce((schema, name) => schema.properties?.[name] as Schema, spec);
  const oneCertificate = requireExactlyOne('secretKeyRef', 'configMapKeyRef');
  const databases = ['mysql', 'postgres'] as const;

  getField('source').oneOf = requireExactlyOne(...SOURCE_KINDS);
  getField('target.tls.ca').oneOf = oneCertificate;
  getField('properties.offset').pattern = '^\\s*\\{';
  for (const kind of databases) {
    getField(`source.${kind}.offset`).pattern = `^((?i:${OFFSET_KEYWORDS[kind].join(
      '|',
    )})$|\\s*\\{)`;
    getField(`source.${kind}.sslRootcert`).oneOf = oneCertificate;
    const verifiesCa = { required: ['sslMode'], properties: { sslMode: { enum: ['verify-ca'] } } };
    getField(`source.${kind}`).allOf = [buildImplication(verifiesCa, requireField('sslRootcert'))];
  }
  getField('source.s3').allOf = [
    buildImplication(requireField('accessKeySecretRef'), requireField('secretKeySecretRef')),
    buildImplication(requireField('secretKeySecretRef'), requireField('accessKeySecretRef')),
  ];
  const fieldsRequiringSql = ['source.s3', 'properties.session'].concat(
    databases.flatMap((kind) => [`source.${kind}.table`, `source.${kind}.includeDeleteSign`]),
  );
  spec.allOf = [
    { anyOf: [requireField('target.database'), requireField('sql')] },
    ...fieldsRequiringSql.map((field) =>
      buildImplication(requireField(field), requireField('sql')),
    ),
    ...databases.map((kind) =>
      buildImplication(
        { allOf: [requireField('sql'), requireField(`source.${kind}`)] },
        requireField(`source.${kind}.table`),
      ),
    ),
  ];
  return spec;
}

function requireField(path: string): Schema {
  const [name, ...rest] = path.split('.');
  return {
    required: [name],
    ...(rest.length > 0 && { properties: { [name]: requireField(rest.join('.')) } }),
  };
}

const requireExactlyOne = (...names: string[]) => names.map(requireField);

/** `consequence` comes first, because the API server reports the first alternative of `anyOf`. */
const buildImplication = (condition: Schema, consequence: Schema): Schema => ({
  anyOf: [consequence, { not: condition }],
});
