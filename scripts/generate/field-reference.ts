import { format } from 'prettier';
import { jobSpec } from '../../src/api/spec';
import { jobStatus } from '../../src/api/status';
import { Schema, buildStructuralSchema } from './open-api';

const INTRODUCTION = `# Fields

<!-- Made from src/api by \`npm run generate\`. -->

Every field of a StreamingJob. \`kubectl explain streamingjob.spec\` shows the same text.

The API server rejects what violates the schema. Any other mistake sets the condition \`Stalled\` with the reason \`InvalidSpec\`, and the message names the field. A field that cannot be edited is fixed [once the job has begun to load](operations.md#edit-a-job).

A \`{name, key}\` names one key of a Secret or ConfigMap in the job's namespace. One line break at the end of a Secret's value is ignored.
`;

export function generateFieldReference(): string {
  const spec = buildStructuralSchema(jobSpec, { keepUnknown: false });
  const { source, target, properties, worker, ...job } = getFields(spec);
  const { mysql, postgres, s3 } = getFields(source);
  const selectExclusiveFields = (schema: Schema, other: Schema) =>
    selectFields(schema, (name) => !(name in getFields(other)));
  const sections: [string, Schema][] = [
    ['spec', { ...spec, properties: { ...job, source: { ...source, properties: undefined } } }],
    ['spec.properties', properties],
    [
      'spec.source.mysql and spec.source.postgres',
      selectFields(mysql, (x) => x in getFields(postgres)),
    ],
    ['spec.source.mysql only', selectExclusiveFields(mysql, postgres)],
    ['spec.source.postgres only', selectExclusiveFields(postgres, mysql)],
    ['spec.source.s3', s3],
    ['spec.target', target],
    ['spec.worker', worker],
  ];
  const status = Object.entries(
    getFields(buildStructuralSchema(jobStatus, { keepUnknown: false })),
  );
  const markdown = [
    INTRODUCTION,
    ...sections.map(([title, schema]) =>
      formatTable(title, 'Field|Type|Default|Meaning', buildRows(schema)),
    ),
    formatTable(
      'status',
      'Field|Type|Meaning',
      status.map(([name, field]) => [formatCode(name), formatType(field), field.description ?? '']),
    ),
  ];
  return format(markdown.join('\n'), { parser: 'markdown' });
}

const getFields = (schema: Schema) => schema.properties ?? {};
const formatCode = (value: unknown) => `\`${value}\``;
const isKeyRef = (schema: Schema) => Object.keys(getFields(schema)).join() === 'name,key';

function selectFields(schema: Schema, predicate: (name: string) => boolean): Schema {
  const selected = Object.entries(getFields(schema)).filter(([name]) => predicate(name));
  return { ...schema, properties: Object.fromEntries(selected) };
}

function formatTable(title: string, columns: string, lines: string[][]): string {
  const rule = columns.replace(/\w+/g, '-');
  const body = lines.map((cells) => `|${cells.join('|')}|\n`).join('');
  return `## ${title}\n\n|${columns}|\n|${rule}|\n${body}`;
}

function buildRows(schema: Schema, prefix = ''): string[][] {
  return Object.entries(getFields(schema)).flatMap(([name, field]) => {
    const hasDefault = field.default !== undefined && typeof field.default !== 'object';
    const unset = schema.required?.includes(name) ? 'required' : '';
    const fallback = hasDefault ? formatCode(field.default) : unset;
    const values = field.additionalProperties;
    return [
      [formatCode(prefix + name), formatType(field), fallback, field.description ?? ''],
      ...(isKeyRef(field) ? [] : buildRows(field, `${prefix}${name}.`)),
      ...(typeof values === 'object' ? buildRows(values, `${prefix}${name}.<name>.`) : []),
    ];
  });
}

function formatType(field: Schema): string {
  const { type, items, minimum, maximum, maxItems, additionalProperties: values } = field;
  if (field.enum) return field.enum.map(formatCode).join(', ');
  if (isKeyRef(field)) return formatCode('{name, key}');
  if (items) return `list of ${maxItems ? `up to ${maxItems} ` : ''}${items.type}s`;
  if (typeof values === 'object') return `map of ${values.type ?? 'value'}s`;
  if (type === undefined) return 'integer or string';
  if (maximum !== undefined) return `${type}, ${minimum} to ${maximum}`;
  return minimum ? `${type}, from ${minimum}` : type;
}
