import fc, { Arbitrary } from 'fast-check';
import { MYSQL_VERSION } from '../stack/versions';

/** A column type, a generator of its values, and SQL that reads the stored value. */
export interface ColumnSample {
  type: string;
  /** Generates SQL expressions. */
  values: Arbitrary<string>;
  /** SQL for the server's text representation of column `$`. */
  serverTextSql?: string;
  /** These two normalize the decoded text and the server's text for comparison. */
  parseActual?(text: string): unknown;
  parseExpected?(text: string): unknown;
  /** The suffix of the column name in a key definition. If absent, the type is not used in keys. */
  keyPart?: string;
}

const createRange = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);
const padWithZeros = (number, width = 2) => String(number).padStart(width, '0');
const formatHexLiteral = (bytes) => `x'${Buffer.from(bytes).toString('hex')}'`;
const quoteString = (text) => `'${text.replace(/[\\']/g, '\\$&')}'`;
const mixEdgeCases = (edgeCases, others) => fc.oneof(fc.constantFrom(...edgeCases), others);
const createHexDecoder = (encoding) => (text) => Buffer.from(text, 'hex').toString(encoding);
const generateDigits = (length) =>
  fc.stringOf(fc.constantFrom(...'0001599'), { minLength: length, maxLength: length });

function createIntegerSamples(): ColumnSample[] {
  const sizes = { TINYINT: 8n, SMALLINT: 16n, MEDIUMINT: 24n, INT: 32n, BIGINT: 64n };
  const steps = [0n, 1n, 10n ** 9n, 2n ** 31n, 2n ** 32n, 2n ** 53n, 10n ** 18n, 2n ** 63n];
  return Object.entries(sizes).flatMap(([name, bitCount]) =>
    ['', ' UNSIGNED', ' ZEROFILL'].map((suffix) => {
      const min = suffix ? 0n : -(2n ** (bitCount - 1n));
      const max = min + 2n ** bitCount - 1n;
      const edges = [min, max, ...steps.flatMap((step) => [step, step - 1n, -step])];
      const values = mixEdgeCases(
        edges.filter((edge) => edge >= min && edge <= max),
        fc.bigInt(min, max),
      ).map(String);
      return {
        type: name + suffix,
        values,
        parseExpected: (text) => String(BigInt(text)),
        keyPart: '',
      };
    }),
  );
}

function createDecimalSamples(): ColumnSample[] {
  const shapes = ['1,0', '1,1', '9,0', '9,9', '12,2', '18,9', '19,10', '38,7', '65,0', '65,30'];
  return [...shapes.map((shape) => `(${shape})`), '(11,4) ZEROFILL', '(8,0) ZEROFILL'].map((it) => {
    const [precision, scale] = it.match(/\d+/g).map(Number);
    const all = mixEdgeCases(['9'.repeat(precision), '0', '1'], generateDigits(precision));
    const values = fc.tuple(fc.constantFrom('', '-'), all).map(([sign, text]) => {
      const padded = padWithZeros(text, precision + 1);
      return `${sign}${padded.slice(0, padded.length - scale)}.${padded.slice(
        -scale || Infinity,
      )}0`;
    });
    const parseExpected = (text) => text.replace(/^0+(?=\d)/, '');
    return { type: `DECIMAL${it}`, values, parseExpected, keyPart: '' };
  });
}

const anyDouble = mixEdgeCases(
  [0, 0.1, -1.1, 1 / 3, 1e-7, 1e-15, 1e-16, 1e15, 1e15 + 0.5, 1e21, 5e-324, Number.MAX_VALUE],
  fc.oneof(
    fc.double({ noNaN: true, noDefaultInfinity: true }),
    fc.tuple(fc.maxSafeInteger(), fc.nat(32)).map(([n, scale]) => Number(`${n}e-${scale}`)),
    fc.integer().map((n) => n / 100),
  ),
).map((value) => value.toExponential());

function createFloatSamples(): ColumnSample[] {
  const anyFloat = mixEdgeCases(
    [3.4028234663852886e38, 1.401298464324817e-45, 16_777_217, 1.234_567_9],
    fc.float({ noNaN: true, noDefaultInfinity: true }),
  ).map((value) => value.toExponential());
  const common = {
    serverTextSql: '$ + 0e0',
    parseExpected: (text) => Number(text) + 0,
    keyPart: '',
  };
  const singlePrecision = { ...common, parseActual: (text) => Math.fround(Number(text)) };
  return [
    { type: 'FLOAT', values: fc.oneof(anyFloat, anyDouble), ...singlePrecision },
    { type: 'FLOAT(9,3) ZEROFILL', values: anyDouble, ...singlePrecision },
    { type: 'DOUBLE', values: anyDouble, ...common, parseActual: Number },
    { type: 'DOUBLE(14,4)', values: anyDouble, ...common, parseActual: Number },
  ];
}

function createBitSamples(): ColumnSample[] {
  return [1, 2, 8, 9, 33, 63, 64].map((count) => ({
    type: `BIT(${count})`,
    values: mixEdgeCases([0n, 2n ** BigInt(count) - 1n], fc.bigUintN(count)).map(String),
    serverTextSql: 'HEX($)',
    parseExpected: (text) =>
      count === 1 ? text : createHexDecoder('base64')(padWithZeros(text, Math.ceil(count / 8) * 2)),
    keyPart: '',
  }));
}

export function createTemporalSamples(): ColumnSample[] {
  const generateDateTime = (min, max) =>
    mixEdgeCases(
      [min, max, '2000-02-29 00:00:00.000001', '2024-12-31 23:59:59.999999', '2020-03-01 00:00:00'],
      fc
        .tuple(fc.date({ min: new Date(`${min}Z`), max: new Date(`${max}Z`) }), generateDigits(3))
        .map(([date, micros]) => date.toISOString().replace('T', ' ').replace('Z', micros)),
    );
  const anyTime = mixEdgeCases(
    ['838:59:59', '-838:59:59', '00:00:00', '-00:00:00.5', '-00:00:01.000001', '100:00:00'],
    fc
      .tuple(fc.constantFrom('', '-'), fc.nat(837), fc.nat(59), fc.nat(59), generateDigits(6))
      .map(
        ([sign, h, m, s, micros]) => `${sign}${h}:${padWithZeros(m)}:${padWithZeros(s)}.${micros}`,
      ),
  );
  const kinds = {
    DATETIME: generateDateTime('0001-01-01 00:00:00', '9999-12-31 23:59:59.999999'),
    TIMESTAMP: generateDateTime('1970-01-01 00:00:01', '2038-01-19 03:14:07.999999'),
    TIME: anyTime,
  };
  // MySQL rounds a longer fraction, which can overflow the type's range.
  const truncateFraction = (text, precision) =>
    text.replace(new RegExp(`(\\.\\d{${precision}})\\d*`), '$1');
  const years = mixEdgeCases([0, 1901, 2155], fc.integer({ min: 1901, max: 2155 })).map(String);
  return [
    { type: 'YEAR', values: years, parseExpected: (text) => String(Number(text)), keyPart: '' },
    {
      type: 'DATE',
      values: kinds.DATETIME.map((text) => quoteString(text.slice(0, 10))),
      keyPart: '',
    },
    ...Object.entries(kinds).flatMap(([name, values]) =>
      createRange(0, 6).map((precision) => ({
        type: `${name}(${precision})`,
        values: values.map((text) =>
          quoteString(truncateFraction(text, precision).replace(/\.$/, '')),
        ),
        keyPart: '',
      })),
    ),
  ];
}

const SPECIAL_CHARACTERS = [...'aAbB z"\\\'\t\n\0\x7f?%,éÉßЖ€中文ｱ表😀\u2028'];
const generateText = (maxLength) =>
  fc.stringOf(fc.constantFrom(...SPECIAL_CHARACTERS), { maxLength });
export const TEXT_COMPARISON = {
  serverTextSql: 'HEX(CONVERT($ USING utf8mb4))',
  parseExpected: createHexDecoder('utf8'),
};
const BYTES_COMPARISON = { serverTextSql: 'HEX($)', parseExpected: createHexDecoder('base64') };

function createStringSamples(): ColumnSample[] {
  const text = mixEdgeCases(
    ['', 'a', 'A', 'a ', 'a\t', ' ', 'é'.repeat(300)],
    generateText(12),
  ).map(quoteString);
  const bytes = mixEdgeCases([[], [0], [32], [1, 0], Array(300).fill(255)], fc.uint8Array()).map(
    formatHexLiteral,
  );
  const collations = [
    ...['utf8mb4_general_ci', 'utf8mb4_bin', 'utf8mb4_unicode_ci', 'utf8_general_ci'],
    ...['latin1_swedish_ci', 'latin1_german2_ci', 'gbk_chinese_ci', 'sjis_japanese_ci'],
    ...['ucs2_general_ci', 'utf16_bin', 'utf16le_general_ci', 'utf32_general_ci'],
  ];
  const sizes = ['TINY', '', 'MEDIUM', 'LONG'];
  const createSamples = (names, keyPart, values, comparison) =>
    names.map((type) => ({ type, values, ...comparison, keyPart }));
  return [
    ...collations.flatMap((collation) => {
      const names = ['CHAR(4)', 'VARCHAR(20)'].map((type) => `${type} COLLATE ${collation}`);
      return createSamples(names, '', text, TEXT_COMPARISON);
    }),
    ...createSamples(
      ['CHAR(1)', 'CHAR(64)', 'VARCHAR(63)', 'VARCHAR(64)'],
      '',
      text,
      TEXT_COMPARISON,
    ),
    ...createSamples(['CHAR(0)', 'VARCHAR(0)', 'CHAR(255)'], undefined, text, TEXT_COMPARISON),
    ...createSamples(
      ['VARCHAR(300)', ...sizes.map((size) => `${size}TEXT`)],
      '(3)',
      text,
      TEXT_COMPARISON,
    ),
    ...createSamples(['TEXT CHARSET latin1', 'TEXT CHARSET utf16'], '(3)', text, TEXT_COMPARISON),
    ...createSamples(
      ['BINARY(1)', 'BINARY(16)', 'BINARY(255)', 'VARBINARY(256)'],
      '',
      bytes,
      BYTES_COMPARISON,
    ),
    ...createSamples(
      ['VARBINARY(9)', ...sizes.map((size) => `${size}BLOB`)],
      '(2)',
      bytes,
      BYTES_COMPARISON,
    ),
  ];
}

function createEnumAndSetSamples(isMariadb): ColumnSample[] {
  const createLabels = (count) => createRange(1, count).map((n) => `n${(n * 37) % 1009}`);
  const specialLabels = ['z', "it's", 'a\\b', 'x\ny', '"', '2', '1', 'é', ' b'];
  // MySQL's catalog cannot represent these labels, so rows with them are re-read by key.
  const catalogLossyLabels = isMariadb ? ['why?', '😀', '🎉!'] : [];
  // MySQL 5.7.20 itself returns UCS-2 and UTF-16 labels at half their length.
  const truncatesWideLabels = !isMariadb && MYSQL_VERSION < 8;
  const lists: [string, string[], string][] = [
    [
      'ENUM',
      [...specialLabels, 'c,d', "','", '中', ...catalogLossyLabels],
      'utf8mb4 COLLATE utf8mb4_bin',
    ],
    ['ENUM', [...specialLabels, 'why?'], 'latin1'],
    ['ENUM', specialLabels, truncatesWideLabels ? 'utf8' : 'utf16'],
    ['ENUM', createLabels(255), 'utf8mb4'],
    ['ENUM', createLabels(300), 'utf8mb4'],
    ['SET', [...specialLabels, ...catalogLossyLabels], 'utf8mb4'],
    ['SET', specialLabels, truncatesWideLabels ? 'utf8' : 'ucs2'],
    ...[8, 24, 33, 64].map((count) => ['SET', createLabels(count), 'latin1'] as never),
  ];
  return lists.map(([name, labels, charset]) => ({
    type: `${name}(${labels.map(quoteString)}) CHARSET ${charset}`,
    values:
      name === 'ENUM'
        ? mixEdgeCases([0, labels.length], fc.nat(labels.length)).map(String)
        : mixEdgeCases([[], labels], fc.subarray(labels)).map((members) =>
            quoteString(members.join()),
          ),
    ...TEXT_COMPARISON,
    keyPart: '',
  }));
}

function createGeometrySamples(): ColumnSample[] {
  const ring = '(0 0,4 0,4 4.5,0 0)';
  const shapes = {
    POINT: '(1.5 -2)',
    LINESTRING: '(0 0,1 1,2.25 0)',
    POLYGON: `(${ring},(1 0.5,2 0.5,2 1,1 0.5))`,
    MULTIPOINT: '(1 1,2 2)',
    MULTILINESTRING: '((0 0,1 1),(2 2,3 3))',
    MULTIPOLYGON: `((${ring}))`,
    GEOMETRYCOLLECTION: '(POINT(1 1),LINESTRING(0 0,1 1))',
  };
  const all = Object.entries(shapes).map(([name, it]) => `ST_GeomFromText('${name}${it}', 3857)`);
  return [...Object.keys(shapes), 'GEOMETRY'].map((type, i) => ({
    type,
    values: fc.constantFrom(...(type === 'GEOMETRY' ? all : [all[i]])),
    serverTextSql: "CONCAT('[', ST_SRID($), ',', ST_AsGeoJSON($), ']')",
    parseActual: JSON.parse,
    parseExpected: (text) => ({ srid: JSON.parse(text)[0], ...JSON.parse(text)[1] }),
  }));
}

const anyJson = fc.jsonValue().map((value) => quoteString(JSON.stringify(value)));

/** MySQL 5.7.20 prints U+001F unescaped, which is not valid JSON. */
const LAST_CONTROL = MYSQL_VERSION < 8 ? '\x1e' : '\x1f';

function createMysqlSamples(): ColumnSample[] {
  const scalar = fc.oneof(
    anyDouble,
    generateText(9).map(quoteString),
    fc.constantFrom(
      ...['-32768', '32767', '65535', '-2147483648', '4294967295', '-9223372036854775808'],
      ...['18446744073709551615', 'CAST(7 AS UNSIGNED)', 'CAST(70000 AS UNSIGNED)', '-0e0'],
      ...[
        '12345678901234567890.123456789000',
        '-0.50',
        'TRUE',
        'NULL',
        `'\\b\x0c\\r${LAST_CONTROL}'`,
      ],
      ...["DATE'2024-02-29'", "TIMESTAMP'9999-12-31 23:59:59.5'", "TIME'-838:59:58.000001'"],
      ...["x'cafe'", "b'101'", "CAST(REPEAT('b', 57) AS BINARY)", "REPEAT(x'00ff', 90)"],
      "REPEAT('long', 20000)",
    ),
  );
  const list = fc.array(scalar, { minLength: 1, maxLength: 8 });
  const values = fc.oneof(
    anyJson,
    scalar.map((it) => `JSON_EXTRACT(JSON_ARRAY(${it}), '$[0]')`),
    list.map((items) => `JSON_ARRAY(${items})`),
    list.map((items) => `JSON_OBJECT(${items.map((it, i) => `'k"é${i}', ${it}`)}, '', '{}')`),
  );
  return [
    ...Array(6).fill({ type: 'JSON', values }),
    {
      type: 'VARCHAR(9) CHARSET gb18030',
      values: generateText(9).map(quoteString),
      ...TEXT_COMPARISON,
      keyPart: '',
    },
  ];
}

function createMariadbSamples(): ColumnSample[] {
  const generateBytes = (length) =>
    fc.array(fc.constantFrom(0, 0, 0, 0, 1, 0x20, 0x91, 0xff), {
      minLength: length,
      maxLength: length,
    });
  const uuids = mixEdgeCases(
    ['00000000-0000-0000-0000-000000000000', '123e4567-e89b-12d3-a456-426655440000'],
    fc.uuid(),
  );
  const addresses = ['::', '::1', '::1.2.3.4', '::ffff:1.2.3.4', '1::', '1:0:2:3:4:5:6:7'];
  const long = fc
    .tuple(generateText(9), fc.nat(90))
    .map(([text, n]) => `REPEAT(${quoteString(text)}, ${n})`);
  return [
    { type: 'JSON', values: anyJson },
    { type: 'UUID', values: uuids.map(quoteString), keyPart: '' },
    { type: 'INET4', values: generateBytes(4).map(formatHexLiteral), keyPart: '' },
    {
      type: 'INET6',
      values: mixEdgeCases(addresses.map(quoteString), generateBytes(16).map(formatHexLiteral)),
      keyPart: '',
    },
    {
      type: 'VARCHAR(9) COLLATE utf8mb4_uca1400_nopad_ai_ci',
      ...{ values: generateText(3).map(quoteString), ...TEXT_COMPARISON, keyPart: '' },
    },
    { type: 'VARCHAR(900) COMPRESSED', values: long, ...TEXT_COMPARISON },
    { type: 'VARCHAR(255) COMPRESSED CHARSET latin1', values: long, ...TEXT_COMPARISON },
    { type: 'TEXT COMPRESSED', values: long, ...TEXT_COMPARISON },
    { type: 'BLOB COMPRESSED', values: long, ...BYTES_COMPARISON },
  ];
}

export function createColumnSamples(isMariadb: boolean): ColumnSample[] {
  const factories = [
    createIntegerSamples,
    createDecimalSamples,
    createFloatSamples,
    createBitSamples,
    createTemporalSamples,
    createStringSamples,
    createEnumAndSetSamples,
    createGeometrySamples,
  ];
  return [...factories, isMariadb ? createMariadbSamples : createMysqlSamples].flatMap(
    (createGroup) => createGroup(isMariadb),
  );
}
