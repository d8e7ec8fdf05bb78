import assert from 'assert';
import { setTimeout as sleep } from 'timers/promises';
import { STORED_VERSION } from '../../src/api/checkpoint';
import { paths } from '../../src/controller/kubernetes/paths';
import type { Fault as CommitFault } from '../doris-stand-in/faults';
import { waitUntil } from '../support/wait-until';
import { createMysqlClient, createPostgresClient } from '../support/sql-client';
import type { TcpProxy } from '../support/tcp-proxy';
import { Fault, isMirror, readsDatabase } from './fault';
import type { Random } from './source-fixtures';
import { ChaosJob, generatePassword } from './job';
import type { ChaosEnvironment } from './environment';

/** Applies `action` to one of the job's source or Doris proxies, or to all of them. */
const createNetworkFault = (action: (proxy: TcpProxy, random: Random) => unknown): Fault => ({
  inject(job, random) {
    const all = Object.values(job.proxies);
    const selectedProxies = [all, ...all.map((proxy) => [proxy])][random(all.length + 1)];
    return Promise.all(selectedProxies.map((proxy) => action(proxy, random)));
  },
});

/** Waits for a commit to the job's table, since the fault affects the next commit. */
const createCommitFault = (fault: CommitFault): Fault => ({
  async inject(job) {
    const { control } = job.environment.doris;
    const { table } = job.fixture;
    const getLoadedRowCount = async () => (await control.counts())[`${job.name}.${table}`] ?? 0;
    await control.inject({ ...fault, table });
    const before = await getLoadedRowCount();
    await job.waitUntil(async () =>
      assert((await getLoadedRowCount()) > before, `No new commit to table ${table}`),
    );
  },
});

async function queryAsAdministrator({ fixture: { database } }: ChaosJob, sql: string) {
  const client = (database.kind === 'postgres' ? createPostgresClient : createMysqlClient)(
    database.server,
  );
  return client.query(sql).finally(() => client.close());
}

/** Updates the Secret shortly after the server, and closes connections to force a new login. */
async function rotatePassword(
  job: ChaosJob,
  random: Random,
  key: string,
  setPassword: (password: string) => Promise<unknown>,
) {
  const password = generatePassword();
  await setPassword(password);
  for (const proxy of Object.values(job.proxies)) proxy.closeConnections();
  await sleep(random(2000));
  await job.setSecrets({ [key]: password });
}

/** For a fault that needs a checkpoint and tables, and that a pending resync must not repair. */
const runAfterFirstLoad =
  (inject: (job: ChaosJob) => Promise<unknown>) => async (job: ChaosJob) => {
    await job.waitForFirstLoad();
    return inject(job);
  };

async function setSuspended(job: ChaosJob, value: boolean) {
  await waitUntil(() => job.environment.ns.editJob(job.name, { '/spec/suspend': value }));
  if (value) await job.waitForReason('Suspended');
}

async function purgeChangeLog(job: ChaosJob): Promise<void> {
  await setSuspended(job, true);
  await waitUntil(async () => {
    if (job.fixture.database.kind === 'postgres') {
      const drop = 'SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots';
      return queryAsAdministrator(job, drop);
    }
    await queryAsAdministrator(job, 'FLUSH BINARY LOGS');
    await sleep(500);
    const [{ File }] = await queryAsAdministrator(job, 'SHOW MASTER STATUS');
    await queryAsAdministrator(job, `PURGE BINARY LOGS TO '${File}'`);
    assert.equal((await queryAsAdministrator(job, 'SHOW BINARY LOGS')).length, 1);
  });
  await setSuspended(job, false);
  await job.waitForReason('PositionLost');
  await job.setRequestAnnotation('resync');
}

async function dropTable(job: ChaosJob): Promise<void> {
  await job.environment.sql.query(`DROP TABLE IF EXISTS ${job.name}.${job.fixture.table}`);
  await sleep(1000);
  await job.setRequestAnnotation('resync');
}

/** Simulates an operator rollback: the job stalls, and does not modify the unreadable state. */
async function injectNewerCheckpoint(job: ChaosJob): Promise<void> {
  const { ns } = job.environment;
  const setVersion = async (value: number) => {
    await setSuspended(job, true);
    const edit = { op: 'add' as const, path: '/status/checkpoint/version', value };
    await waitUntil(() => ns.client.patch(`${paths.jobs(ns.name, job.name)}/status`, [edit]));
    const { checkpoint, catalog } = await job.getStatus();
    await setSuspended(job, false);
    return { checkpoint, catalog };
  };
  const stored = await setVersion(STORED_VERSION + 1);
  const { checkpoint, catalog } = await job.waitForReason('NewerState');
  assert.deepEqual({ checkpoint, catalog }, stored);
  await setVersion(STORED_VERSION);
}

export const serviceFaults: Record<string, Fault> = {
  'cut-connections': { weight: 2, ...createNetworkFault((proxy) => proxy.closeConnections()) },
  'stall-connections': createNetworkFault((proxy, random) => proxy.stall(1000 + random(7000))),
  'half-open-at-worker': createNetworkFault((proxy) => proxy.leaveHalfOpen('client')),
  'half-open-at-server': createNetworkFault((proxy) => proxy.leaveHalfOpen('server')),
  'reply-lost': { weight: 2, ...createCommitFault({ kind: 'dropReply' }) },
  'error-after-commit': createCommitFault({ kind: 'failAfterCommit', message: 'commit timed out' }),
  'publish-timeout': createCommitFault({ kind: 'publishTimeout', visibleAfterMs: 1500 }),
  'too-many-versions': createCommitFault({ kind: 'fail', message: '[E-235] too many versions' }),
  'source-restart': {
    appliesTo: readsDatabase,
    inject: ({ fixture }, random) => fixture.database.server.restart({ crash: random(2) === 0 }),
  },
  'doris-password': {
    inject: (job, random) =>
      rotatePassword(job, random, 'doris', (password) =>
        job.environment.sql.query(`SET PASSWORD FOR '${job.name}' = PASSWORD('${password}')`),
      ),
  },
  'source-password': {
    appliesTo: readsDatabase,
    inject(job, random) {
      const { kind, user } = job.fixture.database;
      const clause = kind === 'postgres' ? 'PASSWORD' : 'IDENTIFIED BY';
      return rotatePassword(job, random, 'source', (password) =>
        queryAsAdministrator(job, `ALTER USER ${user} ${clause} '${password}'`),
      );
    },
  },
  'log-lost': { appliesTo: isMirror, inject: runAfterFirstLoad(purgeChangeLog) },
  'newer-checkpoint': { inject: runAfterFirstLoad(injectNewerCheckpoint) },
  resync: { appliesTo: isMirror, inject: (job) => job.setRequestAnnotation('resync') },
  'doris-table-dropped': { appliesTo: isMirror, inject: runAfterFirstLoad(dropTable) },
};

/** These affect all jobs at once, in addition to each job's own faults. */
export const sharedFaults: Record<string, Fault<ChaosEnvironment>> = {
  'operator-restart': { inject: ({ operator }) => operator.restart() },
  'operator-kill': {
    inject({ operator }) {
      process.kill(operator.getPid(), 'SIGKILL');
      return operator.restart();
    },
  },
  'operator-cut-off': {
    weight: 2,
    inject: ({ controller }, random) =>
      controller.stall(random(3000)).then(() => controller.closeConnections()),
  },
  'api-server-restart': {
    appliesTo: ({ kubernetes }) => kubernetes.restart !== undefined,
    inject: ({ kubernetes }) => kubernetes.restart(),
  },
  'backend-gone': {
    weight: 2,
    async inject({ doris }, random) {
      await doris.control.setBackendUp(false);
      await sleep(random(3000));
      await doris.control.setBackendUp(true);
    },
  },
};
