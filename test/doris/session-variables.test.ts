import { expect, test } from 'vitest';
import { buildSessionReset } from '../../src/doris/session-variables';
import { startDoris } from '../stack';
import { createDorisClient } from '../support/sql-client';
import { connectToDoris, createKeyColumn, loadRows, createTestTable } from './support';

test('sessions ignore global variables that change results, also those set after connecting', async () => {
  // An explicit version selects the stand-in, so no live cluster gets these global values.
  const server = await startDoris({ version: '2.1' });
  const [doris, admin] = [await connectToDoris(server), createDorisClient(server)];
  try {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    await loadRows(doris, name, [{ id: 1 }, { id: 2 }, { id: 3 }]);
    const overrides = [
      ['sql_select_limit', '2'],
      ['default_order_by_limit', '1'],
      ['dry_run_query', 'true', 'false'],
      ['group_commit', "'async_mode'", 'off_mode'],
      ['enable_insert_strict', 'false', 'true'],
      ['enable_unique_key_partial_update', 'true', 'false'],
      ['enable_sql_cache', 'true', 'false'],
      ['show_hidden_columns', 'true', 'false'],
      ['skip_delete_sign', 'true', 'false'],
      ['keep_carriage_return', 'true', 'false'],
      ['sql_mode', "'NO_BACKSLASH_ESCAPES'", ''],
      ['sql_dialect', "'trino'", 'doris'],
    ];
    for (const [variable, value] of overrides) {
      await admin.query(`SET GLOBAL ${variable} = ${value}`);
    }

    expect(await doris.query(`SELECT id FROM ${name.database}.t ORDER BY id`)).toHaveLength(3);
    const rows = await doris.query('SHOW VARIABLES');
    const actual = new Map(rows.map((row) => [row.Variable_name, row.Value]));
    for (const [variable, , expected] of overrides.slice(2)) {
      expect(actual.get(variable), variable).toBe(expected);
    }
  } finally {
    await Promise.all([doris.close(), admin.close()]);
    await server.stop();
  }
});

test('the reset names only variables that the cluster has', () => {
  const variables = new Map([
    ['sql_select_limit', '100'],
    ['sql_mode', 'ANSI,NO_BACKSLASH_ESCAPES'],
  ]);
  expect(buildSessionReset(variables)).toBe(
    "SET sql_select_limit = 9223372036854775807, sql_mode = 'ANSI'",
  );
});
