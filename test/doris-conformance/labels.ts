import { expect, test } from 'vitest';
import { waitUntil } from '../support/wait-until';
import { Client, createUniqueName } from './client';

export function defineLabelTests(doris: Client) {
  test('a label is in PREPARE after the headers, and rows are visible only after the body', async () => {
    const [table, label] = [await doris.createTable(), createUniqueName('l')];
    expect(await doris.getLabelState(label)).toBe('UNKNOWN');
    const load = await doris.openLoad(table, { label });
    expect(await doris.getLabelState(label)).toBe('PREPARE');
    load.request.write('{"k":1}\n');
    expect(await doris.load(table, [{ k: 2 }], { label })).toMatchObject({
      Status: 'Label Already Exists',
      ExistingJobStatus: 'RUNNING',
      TxnId: -1,
    });
    expect(await doris.queryRows(`SELECT k FROM ${table}`)).toEqual([]);
    await load.end();
    expect(await doris.getLabelState(label)).toBe('VISIBLE');
    expect(await doris.queryRows(`SELECT k FROM ${table}`)).toEqual([['1']]);
  });

  test('a finished label is rejected for every table of the database, and for INSERT', async () => {
    const [first, second, label] = [
      await doris.createTable(),
      await doris.createTable(),
      createUniqueName('l'),
    ];
    await doris.load(first, [{ k: 1 }], { label });
    expect(await doris.load(second, [{ k: 2 }], { label })).toMatchObject({
      Status: 'Label Already Exists',
      ExistingJobStatus: 'FINISHED',
    });
    await expect(
      doris.runSql(`INSERT INTO ${second} WITH LABEL ${label} VALUES (1, 'a')`),
    ).rejects.toThrow(`Label [${label}] has already been used`);
  });

  test('a closed connection aborts the load and makes its label reusable', async () => {
    const [table, label] = [await doris.createTable(), createUniqueName('l')];
    const { request, reply } = await doris.openLoad(table, { label });
    request.write('{"k":1}\n', () => request.destroy());
    await expect(reply).rejects.toThrow();
    await waitUntil(async () => expect(await doris.getLabelState(label)).toBe('ABORTED'));
    expect(await doris.load(table, [{ k: 2 }], { label })).toMatchObject({ Status: 'Success' });
    expect(await doris.queryRows(`SELECT k FROM ${table}`)).toEqual([['2']]);
  });

  test('a load that exceeds its timeout cannot commit', async () => {
    const [table, label] = [await doris.createTable(), createUniqueName('l')];
    const load = await doris.openLoad(table, { label, timeout: '1' });
    await waitUntil(async () => expect(await doris.getLabelState(label)).toBe('ABORTED'), 120_000);
    expect(await load.end([{ k: 1 }])).toMatchObject({ Status: 'Fail' });
    expect(await doris.queryRows(`SELECT k FROM ${table}`)).toEqual([]);
  });

  test('rejects a label that contains a dot or exceeds 128 characters', async () => {
    const table = await doris.createTable();
    for (const label of ['a.b', 'x'.repeat(129)]) {
      expect((await doris.load(table, [{ k: 1 }], { label })).Message).toContain(
        'Label format error',
      );
    }
  });
}
