import { JsonWriter } from '../../cdc/json-writer';
import { sleep } from '../../common/async';
import { ColumnType, DELETE_SIGN, createTextType } from '../../common/column-type';
import { StallError } from '../../common/errors';
import * as ddl from '../../doris/ddl';
import type { Doris } from '../../doris/doris';
import { quoteTableName, TableName } from '../../doris/names';
import { listTables, resolveStoredColumns } from '../../doris/tables';
import { executeStatement, createScratchTableName } from './check-doris';
import type { Findings } from './findings';

const VISIBLE_TIMEOUT_MS = 60_000;

interface Sample {
  name: string;
  type: ColumnType;
  values: string[];
  /** Parses values before comparing them, for a type whose text Doris formats differently. */
  parse?: (text: string) => unknown;
}

const SAMPLES: Sample[] = [
  {
    name: 'bigint',
    type: { kind: 'bigint' },
    values: ['-9223372036854775808', '9007199254740993'],
  },
  { name: 'largeint', type: { kind: 'largeint' }, values: ['18446744073709551615'] },
  {
    name: 'decimal',
    type: { kind: 'decimal', precision: 38, scale: 10 },
    values: ['9999999999999999999999999999.9999999999', '-0.0000000001'],
  },
  { name: 'double', type: { kind: 'double' }, values: ['0.1', '-1.5e+300'], parse: Number },
  { name: 'date', type: { kind: 'date' }, values: ['0001-01-01', '9999-12-31'] },
  {
    name: 'datetime',
    type: { kind: 'datetime', precision: 6 },
    // The second falls into an hour that daylight saving time skips in much of Europe.
    values: ['9999-12-31 23:59:59.999999', '2022-03-27 02:30:00.000001'],
  },
  { name: 'varchar', type: createTextType(4), values: ['😀😀😀😀', '', ' a ', '\\N', 'null'] },
  {
    name: 'string',
    type: { kind: 'string' },
    values: ['"\'`\\,\t\r\n\u0001\u2028', '中文 é ß', '{"a": 1}', 'x'.repeat(100_000)],
  },
];
const ROW_COUNT = 1 + Math.max(...SAMPLES.map(({ values }) => values.length));
const getColumnName = ({ name }: Sample) => `c_${name}`;

/** Loads edge-case values, an update and a delete into a scratch table, and reads them back. */
export async function checkRoundTrip(
  doris: Doris,
  database: string,
  findings: Findings,
): Promise<void> {
  const { capabilities, target } = doris;
  const name = createScratchTableName(database);
  const columns = resolveStoredColumns(capabilities, [
    { name: 'id', type: { kind: 'int' }, nullable: false, isKey: true },
    ...SAMPLES.map((sample) => ({
      name: getColumnName(sample),
      type: sample.type,
      nullable: true,
      isKey: false,
    })),
  ]);
  if (!(await listTables(doris, database)))
    await executeStatement(doris, ddl.buildCreateDatabase(database));
  const options = { model: 'unique', properties: target.tableCreateProperties } as const;
  await executeStatement(doris, ddl.buildCreateTable(capabilities, name, columns, options));
  try {
    const ids = Array.from({ length: ROW_COUNT }, (_, id) => id);
    await loadRows(
      doris,
      name,
      0,
      [...ids, ROW_COUNT].map((id) => encodeRow(id, 0, 0)),
    );
    await loadRows(doris, name, 1, [
      ...ids.map((id) => encodeRow(id, id, 0)),
      encodeRow(ROW_COUNT, ROW_COUNT, 1),
    ]);
    const rows = await doris.query(`SELECT * FROM ${quoteTableName(name)} ORDER BY id`);
    const differences =
      rows.length === ROW_COUNT ? findDifferences(rows) : [`${rows.length} rows, not ${ROW_COUNT}`];
    findings.add(
      'error',
      differences.map((difference) => ({
        reason: 'RoundTripFailed',
        message: `Doris returned ${difference}. Do not rely on this cluster until the cause is known.`,
      })),
    );
    if (differences.length === 0)
      findings.addSuccess('Edge-case values, updates and deletes were read back exactly');
  } finally {
    await findings.runStep(() => executeStatement(doris, ddl.buildDropTable(name)));
  }
}

/** Encodes a row with each sample's value at `index`, or NULL if it has fewer values. */
function encodeRow(id: number, index: number, deleteSign: number): Buffer {
  const out = new JsonWriter();
  out.writeAscii(`{"id":${id}`);
  for (const sample of SAMPLES) {
    const value = sample.values[index];
    out.writeAscii(`,"${getColumnName(sample)}":`);
    if (value === undefined || sample.type.kind === 'bigint') out.writeAscii(value ?? 'null');
    else out.writeString(value);
  }
  out.writeAscii(`,"${DELETE_SIGN}":${deleteSign}}\n`);
  return out.bytes.subarray(0, out.length);
}

async function loadRows(doris: Doris, name: TableName, loadIndex: number, lines: Buffer[]) {
  const label = `${name.table}_${loadIndex}`;
  const columns = ['id', ...SAMPLES.map(getColumnName), DELETE_SIGN];
  const stream = doris.openLoad({ name, label, columns, tolerateBadRows: false });
  await stream.write(Buffer.concat(lines));
  await stream.finish();
  const deadline = Date.now() + VISIBLE_TIMEOUT_MS;
  while ((await doris.getLabelState(name.database, label)) !== 'visible') {
    if (Date.now() > deadline) {
      throw new StallError(
        'RoundTripFailed',
        'A committed load did not become visible before the timeout. Check the backends.',
      );
    }
    await sleep(200);
  }
}

function findDifferences(rows: Record<string, string | null>[]): string[] {
  const formatValue = (value: string | null) => JSON.stringify(value).slice(0, 80);
  return SAMPLES.flatMap((sample) =>
    rows.flatMap((row, index) => {
      const [expected, actual] = [sample.values[index] ?? null, row[getColumnName(sample)]];
      const parseValue = (text: string | null) =>
        text === null ? null : sample.parse?.(text) ?? text;
      if (parseValue(expected) === parseValue(actual)) return [];
      return [`${formatValue(actual)} for the ${sample.name} ${formatValue(expected)}`];
    }),
  );
}
