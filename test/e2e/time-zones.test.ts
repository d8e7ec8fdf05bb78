import { describe, expect, it } from 'vitest';
import { createTargetTable, configureCdcStream } from '../support/cdc-stream';
import { restoreState, expectStall } from '../support/lost-status';
import { Mirror, useDoris, useMirrors } from '../support/mirror';

// Doris's time_zone is Asia/Shanghai.
const doris = useDoris({ version: '4.x' });

const USER_TABLE =
  '(id INT, at DATETIME, seen DATETIME, loaded DATETIME DEFAULT CURRENT_TIMESTAMP) UNIQUE KEY(id, at)';

describe.each(['postgres', 'mariadb'] as const)('the timestamps of %s', (kind) => {
  const createMirror = useMirrors(kind, doris);
  const isPostgres = kind === 'postgres';
  const type = isPostgres ? 'timestamptz(0)' : 'timestamp NULL';
  const parameter = isPostgres ? 'timezone' : 'serverTimezone';
  const buildCreate = (table: string) =>
    `CREATE TABLE ${table} (id int, at ${type.replace(
      ' NULL',
      '',
    )}, seen ${type}, PRIMARY KEY (id, at));`;
  /** The row's times are 12:00 at +08:00. */
  const buildInsert = (table: string, id: number) =>
    `SET ${isPostgres ? "TIME ZONE 'Asia/Shanghai'" : "time_zone = '+08:00'"};
     INSERT INTO ${table} VALUES (${id}, '2022-07-01 12:00:00', '2022-07-01 12:00:00');`;
  const buildTables = (...tables: string[]) =>
    tables.map((table) => buildCreate(table) + buildInsert(table, 1)).join('');

  function setUrlParameters({ sourceSpec }: Mirror, parameters: string) {
    sourceSpec.jdbcUrl = `${String(sourceSpec.jdbcUrl).split('?')[0]}?${parameters}`;
  }

  /** Waits until each table in `hours` has the source's ids, with both timestamps at its hour. */
  async function expectHours(mirror: Mirror, hours: Record<string, string>) {
    for (const [table, hour] of Object.entries(hours)) {
      const time = `'2022-07-01 ${hour}:00:00'`;
      const from = table === 't' ? 'orders' : table;
      const sql = `SELECT id, ${time} AS at, ${time} AS seen FROM ${from}`;
      await mirror.expectRows(table, sql, 'id, at, seen');
    }
  }

  /** Removes from a stopped job, and from Doris, the records that version 0.1 did not write. */
  async function removeZoneRecords(mirror: Mirror, ...jobManagedTables: string[]) {
    const { job, target } = mirror;
    const state = await job.readState();
    const comment = `Mirrored by StreamingJob default/job (uid ${state.uid})`;
    for (const table of jobManagedTables) {
      await target.query(
        `ALTER TABLE ${mirror.qualifyTargetTable(table)} MODIFY COMMENT '${comment}'`,
      );
    }
    const ledger = mirror.qualifyTargetTable('streamingjob_ledger');
    await target.query(`DELETE FROM ${ledger} WHERE book IN ('/time-zones', '/tables')`);
    const omitTimeZones = (key: string, value: unknown) => (key === 'timeZone' ? undefined : value);
    restoreState(job, {
      ...state,
      catalog: JSON.stringify(JSON.parse(state.catalog), omitTimeZones),
    });
  }

  async function recreateJob({ job, sourceSpec }: Mirror, resync?: string) {
    await job.stop();
    const { currentOffset } = (await job.readState()).observation;
    restoreState(job);
    if (resync) job.annotations.resync = resync;
    else sourceSpec.offset = currentOffset;
  }

  const runCommand = ({ job }: Mirror, name: string, ...flags: string[]) =>
    job.runCommand(name, job.manifestFile, ...flags);

  it("are in Doris's zone in new tables, and stay in UTC in tables of version 0.1", async () => {
    const mirror = await createMirror(buildTables('old_own', 'old_user'));
    const { job, source } = mirror;
    await createTargetTable(mirror, 'old_user', USER_TABLE);
    await createTargetTable(mirror, 'new_user', USER_TABLE);
    setUrlParameters(mirror, `${parameter}=UTC`);
    await job.startAndWait();
    await expectHours(mirror, { old_own: '04', old_user: '04' });
    await job.stop();
    await removeZoneRecords(mirror, 'old_own');

    // Version 0.1 ignored MariaDB's parameter.
    setUrlParameters(mirror, isPostgres ? '' : 'timezone=Asia/Shanghai');
    await source.query(buildTables('new_own', 'new_user'));
    const hours = { old_own: '04', old_user: '04', new_own: '12', new_user: '12' };
    const insertRows = (id: number) =>
      source.query(
        Object.keys(hours)
          .map((table) => buildInsert(table, id))
          .join(''),
      );
    await job.startAndWait();
    await expectHours(mirror, hours);
    await insertRows(2);
    await expectHours(mirror, hours);

    // The repair reads the row by its key, which includes a timestamp.
    mirror.expectsDrift = true;
    await mirror.target.query(`DELETE FROM ${mirror.qualifyTargetTable('new_own')} WHERE id = 1`);
    await runCommand(mirror, 'verify', '--state', job.stateFile, '--repair');
    await expectHours(mirror, hours);
    expect(await runCommand(mirror, 'verify', '--state', job.stateFile)).toMatchObject({ code: 0 });

    await recreateJob(mirror, '1');
    await insertRows(3);
    await withDorisZone(mirror, '+03:00', () => job.startAndWait());
    await expectHours(mirror, hours);
  });

  it('are resynced for a new zone in the URL, and keep that zone when it is removed', async () => {
    const mirror = await createMirror(buildTables('own', 'managed'));
    const { job, source } = mirror;
    await createTargetTable(mirror, 'managed', USER_TABLE);
    expect((await runCommand(mirror, 'check')).output).toContain('time zone Asia/Shanghai');
    await job.startAndWait();
    await expectHours(mirror, { own: '12', managed: '12' });
    const [{ loaded }] = await mirror.readTargetRows('managed');
    const hoursAhead = (Date.parse(`${loaded}Z`) - Date.now()) / 3_600_000;
    expect(Math.round(hoursAhead)).toBe(8);
    await job.stop();

    setUrlParameters(mirror, `${parameter}=CST`);
    expect(await expectStall(job, 'InvalidSpec')).toContain('ambiguous');
    setUrlParameters(mirror, `${parameter}=GMT+2`);
    await job.startAndWait();
    await expectHours(mirror, { own: '06', managed: '06' });
    await job.stop();

    setUrlParameters(mirror, '');
    await source.query(buildInsert('own', 2) + buildInsert('managed', 2));
    await job.startAndWait();
    await expectHours(mirror, { own: '06', managed: '06' });
    if (isPostgres) return;

    await recreateJob(mirror);
    setUrlParameters(mirror, `${parameter}=UTC`);
    expect(await expectStall(job, 'TimeZoneMismatch')).toContain('GMT+2');
  });

  it("are in Doris's zone for cdc_stream()", async () => {
    const mirror = await configureCdcStream(
      await createMirror(buildTables('orders')),
      USER_TABLE,
      '(id, at, seen) SELECT id, at, seen FROM cdc_stream() WHERE id > 0',
    );
    await mirror.job.startAndWait();
    await mirror.source.query(buildInsert('orders', 2));
    await expectHours(mirror, { t: '12' });
    if (isPostgres) return;

    // This is the state of a table of version 0.1 after the user has released it.
    await recreateJob(mirror);
    const ledger = mirror.qualifyTargetTable('streamingjob_ledger');
    await mirror.target.query(`DELETE FROM ${ledger} WHERE book IN ('/claims', '/time-zones')`);
    expect(await expectStall(mirror.job, 'UnknownTimeZone')).toContain(`${parameter}=ZONE`);
  });

  it('are rejected in the key of a new table if the zone has daylight saving time', async () => {
    const mirror = await createMirror(buildTables('own'));
    await withDorisZone(mirror, 'Europe/Berlin', async () => {
      expect(await expectStall(mirror.job, 'AmbiguousKey')).toContain(`${parameter}=UTC`);
    });
  });
});

async function withDorisZone({ target }: Mirror, zone: string, action: () => Promise<unknown>) {
  await target.query(`SET GLOBAL time_zone = '${zone}'`);
  await action().finally(() => target.query(`SET GLOBAL time_zone = 'Asia/Shanghai'`));
}
