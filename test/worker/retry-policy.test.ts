import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { ConnectionEvictedError, StallError } from '../../src/common/errors';
import { classifyError } from '../../src/doris/failures';
import { Reporter } from '../../src/worker/host/reporter';
import { RetryPolicy } from '../../src/worker/host/retry-policy';
import { runWorker } from '../../src/worker/worker';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function createPolicy({ maxFilterRatio = 0, session = {}, hasCheckpoint = true } = {}) {
  const spec = { target: { load: { maxFilterRatio } }, properties: { maxInterval: 10, session } };
  let lastReport;
  const host = {
    report: async (report) => ((lastReport = report), { pauseMs: 0, requests: {} }),
  };
  const checkpoint = hasCheckpoint ? { version: 1 } : undefined;
  const reporter = new Reporter(host, { job: { spec, requests: {} }, checkpoint });
  reporter.close();
  const sendReport = () => reporter.send().then(() => lastReport);
  return { policy: new RetryPolicy(spec, reporter), reporter, sendReport };
}

const createSqlError = (text: string) =>
  classifyError(text, { user: 'etl', description: 'INSERT', requiredPrivilege: '' }, 'classify');

describe('transient failures', () => {
  test('an unknown SQL error stalls the job only after five minutes', () => {
    const { policy } = createPolicy();
    const error = createSqlError('java.lang.NullPointerException');
    expect(policy.recordFailure(error)).toBeUndefined();
    vi.advanceTimersByTime(299_000);
    expect(policy.recordFailure(error)).toBeUndefined();
    vi.advanceTimersByTime(1000);
    expect(policy.recordFailure(error)).toMatchObject({
      reason: 'StatementRefused',
      message: expect.stringMatching(/NullPointerException.*5 minutes/),
    });
  });

  test('a recovery resets the five-minute timer', () => {
    const { policy } = createPolicy();
    const error = createSqlError('java.lang.NullPointerException');
    policy.recordFailure(error);
    vi.advanceTimersByTime(600_000);
    policy.confirmRecovery();
    expect(policy.recordFailure(error)).toBeUndefined();
  });

  test('a connection eviction stalls the job only when it repeats', () => {
    const { policy } = createPolicy();
    const error = new ConnectionEvictedError('ServerIdInUse', '');
    expect([policy.recordFailure(error), policy.recordFailure(error)]).toEqual([undefined, error]);
  });
});

describe('stalls', () => {
  const isRetried = (reason: string, options = {}) =>
    Number.isFinite(createPolicy(options).policy.scheduleStallRetry(new StallError(reason, '')));

  test('the delay doubles from one second to two minutes', () => {
    const { policy } = createPolicy();
    for (const seconds of [1, 2, 4, 8, 16, 32, 64, 120, 120]) {
      const delayMs = policy.scheduleStallRetry(new StallError('MissingDorisPrivilege', ''));
      expect(delayMs).toBeGreaterThanOrEqual(seconds * 750);
      expect(delayMs).toBeLessThanOrEqual(seconds * 1000);
    }
  });

  test.each([
    'BatchOutcomeUnknown',
    'BinlogFiltered',
    'BinlogOff',
    'CascadeFromOtherDatabase',
    'CheckpointOutdated',
    'LoadMiscounted',
    'PositionLost',
    'ReplicaDoesNotLog',
    'SchemaChanged',
    'ServerIdInUse',
    'TableClaimed',
    'TableShared',
    'TargetTableMissing',
  ])('%s waits for the user', (reason) => expect(isRetried(reason)).toBe(false));

  test.each([
    'BinlogFormat',
    'LedgerDamaged',
    'PublicationIncomplete',
    'SlotUnusable',
    'SourceMisconfigured',
    'TableNotFound',
    'TargetTableMismatch',
  ])('%s is retried, because its fix does not change the job', (reason) => {
    expect(isRetried(reason)).toBe(true);
  });

  test.each([
    { checkpoint: { version: 1 }, keepsRunningOnStall: true, expected: true },
    { checkpoint: { version: 1 }, keepsRunningOnStall: false, expected: false },
    { checkpoint: undefined, keepsRunningOnStall: true, expected: false },
  ])(
    'the message names the retry annotation only if the worker waits for it: %j',
    async ({ checkpoint, keepsRunningOnStall, expected }) => {
      vi.useRealTimers();
      const stopController = new AbortController();
      const spec = { sql: 'invalid', source: { s3: {} }, properties: { maxInterval: 10 } };
      let problem;
      const host = {
        keepsRunningOnStall,
        getAssignment: async () => ({ task: 'run', job: { spec, requests: {} }, checkpoint }),
        report: async (report) => {
          if ((problem ??= report.problem)) stopController.abort();
          return { pauseMs: 0, requests: {} };
        },
      };
      await runWorker(host, stopController.signal);
      expect(problem.reason).toBe('InvalidSpec');
      expect(problem.message.includes('doris-streaming.dev/retry')).toBe(expected);
    },
  );

  test('before the first checkpoint, only the guards of existing rows wait for the user', () => {
    const reasons = ['TargetTableMissing', 'BinlogOff', 'CheckpointLost', 'InvalidOffset'];
    const retried = reasons.filter((reason) => isRetried(reason, { hasCheckpoint: false }));
    expect(retried).toEqual(['TargetTableMissing', 'BinlogOff']);
  });

  test.each(['BadRows', 'ErrorRows'])('%s is retried only without an error ratio', (reason) => {
    expect(isRetried(reason)).toBe(true);
    expect(isRetried(reason, { maxFilterRatio: 0.01 })).toBe(false);
    expect(isRetried(reason, { session: { INSERT_MAX_FILTER_RATIO: '0.1' } })).toBe(false);
    expect(isRetried(reason, { session: { enable_insert_strict: 'false' } })).toBe(false);
  });

  test('a stall is reported until a retry has made progress for the minimum duration', async () => {
    const { policy, reporter, sendReport } = createPolicy();
    const stall = new StallError('MissingDorisPrivilege', 'Denied.');
    const runFor = async (milliseconds: number, isProgressing = true) => {
      await policy.checkRecovery(() => isProgressing);
      vi.advanceTimersByTime(milliseconds);
      await policy.checkRecovery(() => isProgressing);
      return (await sendReport()).state;
    };
    const stallAndRetry = () => {
      reporter.setState('stalled', stall);
      policy.scheduleStallRetry(stall);
      policy.beginAttempt();
      reporter.setState('running');
    };
    stallAndRetry();
    reporter.recordRetry(new Error('Doris is down'));
    expect(await sendReport()).toMatchObject({
      state: 'stalled',
      problem: { reason: stall.reason, message: expect.stringContaining('Doris is down') },
    });
    reporter.setState('running');
    expect(await runFor(4000)).toBe('stalled');
    expect(await runFor(16_000, false)).toBe('stalled');

    // That retry failed after 20 seconds, so the next one must run for 40.
    stallAndRetry();
    expect(await runFor(39_000)).toBe('stalled');
    expect(await runFor(1000)).toBe('running');
  });
});
