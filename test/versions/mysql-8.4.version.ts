import { afterAll, beforeAll, expect, test } from 'vitest';
import { TestServer } from '../mysql/source-fixture';
import { readTable } from '../support/source-harness';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start('mysql', {
    sql_generate_invisible_primary_key: 'ON',
    show_gipk_in_create_table_and_information_schema: 'OFF',
  });
});
afterAll(() => server?.stop());

test('decodes a table whose generated primary key is hidden from the catalog', async () => {
  const job = await server.createJob('CREATE TABLE t (id int NOT NULL UNIQUE, v int)');
  const changes = await job.readChanges('INSERT INTO t VALUES (7, 8)');
  expect(changes).toMatchObject([{ action: 'upsert', line: { my_row_id: 1, id: 7, v: 8 } }]);
  const table = job.sink.tables.get('t');
  expect(await readTable(job.source, table)).toEqual([changes[0].line]);
  expect(await job.source.changeLog.detectUnloggedChanges([table.source])).toEqual([]);
});
