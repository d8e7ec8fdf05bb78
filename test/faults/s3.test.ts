import { expect, test } from 'vitest';
import { cloneJob, extractOverrideSql, restoreState, expectStall } from '../support/lost-status';
import { useS3Jobs } from '../support/s3-job';

const createJob = useS3Jobs();
const TWO_FILES = { '1.csv': '1,a\n', '2.csv': '2,a\n' };

/** Blocks Doris while it plans the next INSERT, before that INSERT has registered its label. */
function blockPlanning(proxy) {
  return new Promise<() => void>((resolve) => {
    proxy.before = ({ fromWorker }) => {
      if (fromWorker) return undefined;
      proxy.before = () => undefined;
      return new Promise<void>((release) => resolve(release));
    };
  });
}

async function killAtFault({ job, control }, fault) {
  await control.inject(fault);
  job.start();
  await job.waitUntil(async () => expect(await control.listHeldLabels()).toHaveLength(1));
  await job.kill();
}

/** Checks that the two files were loaded once, then a third, and a fourth by a restart's full listing. */
async function expectEachFileLoadedOnce({ job, put, waitForIds }) {
  await put({ '3.csv': '3,a\n' });
  await waitForIds(1, 2, 3);
  await job.stop();
  await put({ '0.csv': '0,a\n' });
  job.start();
  await waitForIds(0, 1, 2, 3);
  await job.stop();
  expect((await job.readState()).totals.loadStatistic.fileNumber).toBe(4);
}

// Three ledger loads precede the first INSERT: the claim, a sentinel label and the insert count.
test.each([
  ['before its INSERT is sent', { kind: 'holdAfterCommit', on: 'load', skip: 2 }],
  ['before its INSERT commits', { kind: 'holdBeforeCommit', on: 'insert' }],
  ['after its INSERT commits', { kind: 'holdAfterCommit', on: 'insert' }],
  ['before the ledger has its files', { kind: 'holdBeforeCommit', on: 'load', skip: 3 }],
  ['after the ledger has its files', { kind: 'holdAfterCommit', on: 'load', skip: 3 }],
])('each file is loaded once when the worker is killed %s', async (_, fault) => {
  const s3 = await createJob();
  await s3.put(TWO_FILES);
  await killAtFault(s3, fault);
  s3.job.start();
  await s3.job.waitUntil(() => expect(s3.job.output).not.toBe(''));
  await s3.control.release();
  await expectEachFileLoadedOnce(s3);
});

test("a killed worker's INSERT that is still being planned can never commit", async () => {
  const s3 = await createJob();
  const { job, control } = s3;
  await s3.put(TWO_FILES);
  const planning = blockPlanning(s3.proxy);
  job.start();
  const release = await planning;
  await job.kill();
  // Its successor is killed too, right after it has consumed that label.
  await killAtFault(s3, { kind: 'holdAfterCommit', on: 'load' });
  await control.release();
  job.start();
  await s3.waitForIds(1, 2);
  release();
  await job.waitUntil(async () =>
    expect(
      (await control.statements()).filter(({ error }) => /already been used/.test(error)),
    ).toHaveLength(1),
  );
  await expectEachFileLoadedOnce(s3);
});

const waitUntilBlockedOnLoad = (job) =>
  job.waitUntil(() => expect(job.output).toContain('Waiting for a load'));

test("a recreated job waits for its predecessor's running INSERT", async () => {
  const s3 = await createJob();
  await s3.put(TWO_FILES);
  await killAtFault(s3, { kind: 'holdBeforeCommit', on: 'insert' });
  await waitUntilBlockedOnLoad(restoreState(s3.job).start());
  await s3.control.release();
  expect(await s3.job.waitForStall()).toMatchObject({ reason: 'CheckpointLost' });
  expect(await s3.readIds()).toEqual([1, 2]);
});

test("a recreated job rejects an offset before its predecessor's last INSERT", async () => {
  const s3 = await createJob();
  const { job, put, waitForIds, formatOffset } = s3;
  await put(TWO_FILES);
  await killAtFault(s3, { kind: 'holdAfterCommit', on: 'insert' });
  await s3.control.release();
  job.spec.properties.offset = formatOffset('1.csv');
  const message = await expectStall(restoreState(job), 'CheckpointLost');
  expect(message).toContain(formatOffset('2.csv'));
  await s3.control.expireLabels();
  await expectStall(restoreState(job), 'CheckpointLost');
  expect(await s3.readIds()).toEqual([1, 2]);

  await s3.sql.query(extractOverrideSql(message));
  job.start();
  await waitForIds(1, 2, 2);
});

test.each([
  ['no annotation', {}],
  ['a resync', { resync: '1' }],
])('a recreated job with %s fences an INSERT that is being planned', async (_, annotations) => {
  const { job, put, waitForIds, readIds, proxy, control } = await createJob();
  const countLabelRejections = async () =>
    (await control.statements()).filter(({ error }) => /already been used/.test(error)).length;
  const previousCount = await countLabelRejections();
  await put(TWO_FILES);
  const planning = blockPlanning(proxy);
  job.start();
  const release = await planning;
  await job.kill();
  Object.assign(job.annotations, annotations);
  restoreState(job).start();
  await waitForIds(1, 2);
  release();
  await job.waitUntil(async () => expect(await countLabelRejections()).toBe(previousCount + 1));
  expect(await readIds()).toEqual([1, 2]);
});

test('only one of two jobs that start concurrently on the same files loads them', async () => {
  const { job, put, waitForIds, control } = await createJob();
  await put(TWO_FILES);
  await control.inject({ kind: 'holdBeforeCommit', on: 'load' });
  await job.start().waitUntil(async () => expect(await control.listHeldLabels()).toHaveLength(1));
  const second = cloneJob(job, 'second');
  try {
    await waitUntilBlockedOnLoad(second.start());
    await control.release();
    expect(await second.waitForStall()).toMatchObject({ reason: 'TableClaimed' });
    await waitForIds(1, 2);
  } finally {
    await second.dispose();
  }
});

test('each file is loaded once when responses are lost or wrong', async () => {
  const s3 = await createJob({ properties: { s3: { maxBatchFiles: 1 } } });
  await s3.put(TWO_FILES);
  await s3.control.inject({ kind: 'dropReply', on: 'insert' });
  await s3.control.inject({ kind: 'failAfterCommit', on: 'insert', message: 'unheard-of trouble' });
  await s3.control.inject({ kind: 'dropReply', on: 'load', skip: 3 });
  await s3.control.inject({ kind: 'publishTimeout', on: 'load', skip: 1, visibleAfterMs: 300 });
  s3.job.start();
  await expectEachFileLoadedOnce(s3);
  expect(await s3.control.countRemainingFaults()).toBe(0);
});

test('an unknown SQL error is retried, and is not attributed to a file', async () => {
  const { job, put, waitForIds, control } = await createJob();
  await put({ '1.csv': '1,a\n' });
  await control.inject({ kind: 'fail', on: 'insert', message: 'java.lang.NullPointerException' });
  job.start();
  await waitForIds(1);
  expect(job.output).toMatch(/StatementFailed.*NullPointerException/);
  expect(job.output).not.toContain('delete the file');
});

test('an expired label stalls the job until the user sets the batch-outcome annotation', async () => {
  const s3 = await createJob();
  await s3.put(TWO_FILES);
  await killAtFault(s3, { kind: 'holdAfterCommit', on: 'insert' });
  await s3.control.release();
  await s3.control.expireLabels();
  const { reason, message } = await s3.job.start().waitForStall();
  expect(reason).toBe('BatchOutcomeUnknown');
  s3.job.annotations['batch-outcome'] = /"(\w+=loaded)"/.exec(message)[1];
  s3.job.start();
  await expectEachFileLoadedOnce(s3);
});

test('a file that is deleted after listing blocks no other file, and is reported', async () => {
  const { job, put, remove, proxy, waitForIds } = await createJob();
  await put(TWO_FILES);
  const planning = blockPlanning(proxy);
  job.start();
  await planning.then((release) => remove('1.csv').then(release));
  await waitForIds(2);
  await job.waitUntil(async () =>
    expect((await job.readState()).observation.jobRuntimeMsg).toMatch(
      /possibly not loaded.*1\.csv/,
    ),
  );

  // As the only file in its batch, it is known not to be loaded, so it is loaded when it is recreated.
  const singleFilePlanning = blockPlanning(proxy);
  await put({ '3.csv': '3,a\n' });
  await singleFilePlanning.then((release) => remove('3.csv').then(release));
  await job.waitUntil(() => expect(job.output).toContain('before it could be loaded'));
  await put({ '3.csv': '3,a\n' });
  await waitForIds(2, 3);
});

test('a lost ledger stalls the job instead of loading everything again', async () => {
  const { job, name, sql, put, waitForIds, formatOffset } = await createJob();
  await put(TWO_FILES);
  job.start();
  await waitForIds(1, 2);
  await job.stop();
  await sql.query(`DROP TABLE ${name}.streamingjob_ledger`);
  const { reason, message } = await job.start().waitForStall();
  expect(reason).toBe('LedgerDamaged');
  expect(message).toContain(formatOffset('2.csv'));

  job.spec.properties.offset = formatOffset('2.csv');
  await put({ '4.csv': '4,a\n' });
  job.start();
  await waitForIds(1, 2, 4);
  await job.stop();
  delete job.spec.properties.offset;
  await put({ '3.csv': '3,a\n' });
  job.start();
  await waitForIds(1, 2, 3, 4);
});
