// For each type: a value generator, and SQL that computes the value that Doris should receive.
import fc from 'fast-check';
import { POSTGRES_VERSION } from '../stack/versions';

export interface TypeCase {
  type: string;
  doris: string;
  values: fc.Arbitrary<string>;
  /** Maps the SQL expression `value` to SQL for its expected JSON. */
  expected: (value: string) => string;
  /** Whether the type can be part of a primary key. */
  isOrdered: boolean;
}

export const USER_TYPES = `CREATE EXTENSION hstore; CREATE EXTENSION citext;
  CREATE TYPE mood AS ENUM ('z', 'a b', '"', 'NULL', '😀'); CREATE DOMAIN feeling AS mood;
  CREATE DOMAIN price AS numeric(7, 2); CREATE DOMAIN net_price AS price;
  CREATE TYPE pair AS (a int, b text)`;

const buildTextSql = (value: string) => `to_json(format('%s', ${value}))`;
const buildIntegerSql = (value: string) =>
  `CASE WHEN abs(${value}::int8::numeric) < 2 ^ 53 THEN to_json(${value}::int8) ELSE ${buildTextSql(
    value,
  )} END`;
const buildBooleanSql = (value: string) => `to_json(${value}::int)`;
const buildBase64Sql = (bytes: string) =>
  `to_json(translate(encode(${bytes}, 'base64'), E'\\n', ''))`;
const buildLocalTimeSql = (value: string) =>
  `to_json(replace(to_json(${value}::timestamp) #>> '{}', 'T', ' '))`;

const generateOneOf = (...values: string[]) => fc.constantFrom(...values);
const mixEdgeCases = (values: fc.Arbitrary<unknown>, ...bounds: string[]) =>
  fc.oneof(values.map(String), generateOneOf(...bounds));
const generateSignedInteger = (bitCount: bigint) =>
  mixEdgeCases(
    fc.bigIntN(Number(bitCount)),
    '0',
    `${-(1n << (bitCount - 1n))}`,
    `${(1n << (bitCount - 1n)) - 1n}`,
  );
const generateDecimal = (digits: number, scale: number) => {
  const max = 10n ** BigInt(digits) - 1n;
  return mixEdgeCases(fc.bigInt(-max, max), '0', '1', `${max}`, `${-max}`).map(
    (n) => `${n}e${-scale}`,
  );
};
const generateBitString = (minLength: number, maxLength: number) =>
  fc.stringOf(generateOneOf('0', '1'), { minLength, maxLength });
const character = fc.oneof(
  fc.fullUnicode().filter((c) => c !== '\0'),
  generateOneOf(...'\t\n\r\b\f\v\x01\x7f\\"\'{},;. NaAé😀'),
);
const text = mixEdgeCases(
  fc.stringOf(character),
  '',
  'NULL',
  '\\N',
  '\\.',
  '=>',
  'a',
  'A',
  ' a',
  '", "',
);
const timestamp = fc
  .tuple(fc.date({ min: new Date('0001-01-03'), max: new Date('9999-12-29') }), fc.nat(999))
  .map(([date, micros]) => date.toISOString().replace('Z', String(micros).padStart(3, '0')));
const timeOfDay = timestamp.map((value) => value.slice(11));
const json = mixEdgeCases(
  fc
    .dictionary(text, fc.oneof(text, fc.double({ noNaN: true })))
    .map((value) => JSON.stringify(value)),
  '12345678901234567890123.4500',
  'null',
  '{"a": 1,  "a":\n[ ]}',
);
const hstore = fc
  .array(fc.tuple(text, fc.option(text)), { maxLength: 4 })
  .map((pairs) =>
    pairs
      .map((pair) =>
        pair.map((s) => (s === null ? 'NULL' : `"${s.replace(/["\\]/g, '\\$&')}"`)).join('=>'),
      )
      .join(),
  );

const createOrderedCase = (
  type: string,
  doris: string,
  values: fc.Arbitrary<string>,
  expected = buildTextSql,
): TypeCase => ({ type, doris, values, expected, isOrdered: true });
const createUnorderedCase = (...args: Parameters<typeof createOrderedCase>) => ({
  ...createOrderedCase(...args),
  isOrdered: false,
});

const ALL_SCALARS: TypeCase[] = [
  createOrderedCase('bool', 'boolean', generateOneOf('t', 'f'), buildBooleanSql),
  createOrderedCase('int2', 'smallint', generateSignedInteger(16n), buildIntegerSql),
  createOrderedCase('int4', 'int', generateSignedInteger(32n), buildIntegerSql),
  createOrderedCase('int8', 'bigint', generateSignedInteger(64n), buildIntegerSql),
  createOrderedCase('oid', 'bigint', generateOneOf('0', '4294967295'), buildIntegerSql),
  createOrderedCase(
    'float4',
    'float',
    mixEdgeCases(fc.float(), '3.4028235e38', '1e-45', 'NaN', '-Infinity'),
  ),
  createOrderedCase(
    'float8',
    'double',
    mixEdgeCases(fc.double(), '1.7976931348623157e308', '5e-324', '-0', 'NaN'),
  ),
  createOrderedCase('numeric(38,10)', 'decimal 38 10', generateDecimal(38, 10)),
  createOrderedCase('numeric(3,0)', 'decimal 3 0', generateDecimal(3, 0)),
  createOrderedCase('numeric(3,-2)', 'decimal 5 0', generateDecimal(3, -2)),
  createOrderedCase('numeric(2,5)', 'decimal 5 5', generateDecimal(2, 5)),
  createOrderedCase('numeric(39,2)', 'string', mixEdgeCases(generateDecimal(39, 2), 'NaN')),
  createOrderedCase(
    'numeric',
    'string',
    mixEdgeCases(generateDecimal(90, 40), 'NaN', POSTGRES_VERSION > 13 ? 'Infinity' : '0', '1.500'),
  ),
  createOrderedCase('net_price', 'decimal 7 2', generateDecimal(7, 2)),
  createOrderedCase(
    'money',
    'decimal 19 2',
    generateOneOf('0', '-0.01', '1234.5', '-92233720368547758.08', '92233720368547758.07'),
    (v) => buildTextSql(`${v}::numeric`),
  ),
  createOrderedCase('text', 'string', text),
  createOrderedCase('text COLLATE "und-x-icu"', 'string', text),
  createOrderedCase('citext', 'string', text),
  createOrderedCase('varchar(20)', 'string', text),
  createOrderedCase('char(12)', 'char 48', text),
  createOrderedCase('char(64)', 'varchar 256', text),
  createOrderedCase('name', 'string', text),
  createOrderedCase('"char"', 'string', generateOneOf('a', '\\', '')),
  createOrderedCase(
    'bytea',
    'string',
    fc.uint8Array().map((bytes) => `\\x${Buffer.from(bytes).toString('hex')}`),
    buildBase64Sql,
  ),
  createOrderedCase('bit(1)', 'boolean', generateBitString(1, 1), buildBooleanSql),
  createOrderedCase('bit(11)', 'string', generateBitString(11, 11), (v) =>
    buildBase64Sql(`int2send(${v}::int::int2)`),
  ),
  createOrderedCase('varbit', 'string', generateBitString(0, 20)),
  createOrderedCase(
    'date',
    'date',
    mixEdgeCases(timestamp, '0001-01-01', '9999-12-31', '1582-10-10'),
  ),
  createOrderedCase(
    'timestamp',
    'datetime 6',
    mixEdgeCases(timestamp, '0001-01-01', '9999-12-31 23:59:59.999999'),
    buildLocalTimeSql,
  ),
  createOrderedCase('timestamp(0)', 'datetime 0', timestamp, buildLocalTimeSql),
  createOrderedCase(
    'timestamptz(3)',
    'datetime 3',
    timestamp.map((value) => `${value}-07:30`),
    buildLocalTimeSql,
  ),
  createOrderedCase('time', 'string', mixEdgeCases(timeOfDay, '24:00', '00:00')),
  createOrderedCase(
    'timetz',
    'string',
    mixEdgeCases(timeOfDay, '12:00+08', '04:00Z', '24:00-15:59'),
  ),
  createOrderedCase(
    'interval',
    'string',
    generateOneOf('0', '1 year 2 mon -3 days 04:05:06.789', '-178000000 years', '-0.000001'),
  ),
  createOrderedCase('uuid', 'string', fc.uuid()),
  createOrderedCase('inet', 'string', fc.oneof(fc.ipV4(), generateOneOf('::1', '10.0.0.1/8'))),
  createOrderedCase('cidr', 'string', generateOneOf('10.0.0.0/8', '::/0')),
  createOrderedCase('macaddr', 'string', fc.hexaString({ minLength: 12, maxLength: 12 })),
  createOrderedCase('macaddr8', 'string', fc.hexaString({ minLength: 16, maxLength: 16 })),
  createOrderedCase('mood', 'string', generateOneOf('z', 'a b', '"', 'NULL', '😀')),
  createOrderedCase('feeling', 'string', generateOneOf('z', 'a b', '"')),
  createOrderedCase('pair', 'string', generateOneOf('(1,"a,b")', '(2,)', '(,x)')),
  createOrderedCase('jsonb', 'string', json),
  createOrderedCase('int4range', 'string', generateOneOf('empty', '[1,5]', '(,)')),
  createOrderedCase(
    'tstzrange',
    'string',
    generateOneOf('["2020-01-01 00:00+02",infinity)', 'empty'),
  ),
  createOrderedCase('nummultirange', 'string', generateOneOf('{}', '{[1.0,2),[3,)}')),
  createOrderedCase('tsvector', 'string', generateOneOf('', "a:1 'b c':2A")),
  createOrderedCase('tsquery', 'string', generateOneOf('a & !b', 'a <-> b')),
  createOrderedCase('pg_lsn', 'string', generateOneOf('0/0', 'FFFFFFFF/FFFFFFFF')),
  createOrderedCase('tid', 'string', generateOneOf('(0,1)', '(7,9)')),
  createOrderedCase('xid8', 'string', generateOneOf('1', '18446744073709551615')),
  createOrderedCase('regclass', 'string', generateOneOf('pg_class', 'pg_type')),
  createOrderedCase('oidvector', 'string', generateOneOf('1 2', '3')),
  createUnorderedCase('json', 'string', json),
  createUnorderedCase('jsonpath', 'string', generateOneOf('$.a[*] ? (@ > 1)')),
  createUnorderedCase('xml', 'string', generateOneOf('<a b="c">\n&amp;</a>', 'text')),
  createUnorderedCase('pg_snapshot', 'string', generateOneOf('10:20:10,14')),
  createUnorderedCase(
    'hstore',
    'string',
    hstore,
    (v) =>
      `to_json((SELECT concat('{', string_agg(to_json(key) || ':' || coalesce(to_json(value), 'null'), ','), '}') FROM each(${v})))`,
  ),
  createUnorderedCase(
    'point',
    'string',
    generateOneOf('(1,2)', '(-0.1,1e300)'),
    (v) =>
      `to_json(format('{"coordinates":[%s,%s],"type":"Point","srid":0}', (${v})[0], (${v})[1]))`,
  ),
  createUnorderedCase('line', 'string', generateOneOf('{1,2,3}')),
  createUnorderedCase('lseg', 'string', generateOneOf('[(1,2),(3,4)]')),
  createUnorderedCase('box', 'string', generateOneOf('(3,4),(1,2)', '(0,0),(0,0)')),
  createUnorderedCase('path', 'string', generateOneOf('[(1,2),(3,4)]', '((1,2),(3,4))')),
  createUnorderedCase('polygon', 'string', generateOneOf('((0,0),(1,1),(2,0))')),
  createUnorderedCase('circle', 'string', generateOneOf('<(1,2),3>')),
];

/** PostgreSQL 13 has no multiranges or these scales, and conda-forge builds it without ICU. */
const MISSING_IN_13 = /multirange|^numeric\((3,-2|2,5)\)|icu/;

export const SCALARS = ALL_SCALARS.filter(
  ({ type }) => POSTGRES_VERSION > 13 || !MISSING_IN_13.test(type),
);

export const buildNullableSql = (value: string, json: string) =>
  `CASE WHEN num_nulls(${value}) = 0 THEN ${json} END`;

export function createArrayCase({ type, doris, values, expected, isOrdered }: TypeCase): TypeCase {
  const formatElement = (value: string | null) =>
    value === null ? 'NULL' : `"${value.replace(/["\\]/g, '\\$&')}"`;
  return {
    type: type.replace(/( COLLATE .*)?$/, '[]$1'),
    doris: `array ${type.startsWith('char') ? 'string' : doris}`,
    values: fc
      .array(fc.option(values), { maxLength: 4 })
      .map((elements) => `{${elements.map(formatElement).join(type === 'box' ? ';' : ',')}}`),
    expected: (value) =>
      `(SELECT coalesce(json_agg(${buildNullableSql(
        `${value}[i]`,
        expected(`${value}[i]`),
      )} ORDER BY i), '[]')
        FROM generate_subscripts(${value}, 1) i)`,
    isOrdered,
  };
}

/** An array in a key is encoded as its text representation. */
export const toKeyCase = (typeCase: TypeCase) =>
  typeCase.doris.startsWith('array') ? { ...typeCase, expected: buildTextSql } : typeCase;
