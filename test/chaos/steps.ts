import { waitUntil } from '../support/wait-until';
import type { ChaosJob } from './job';

/** Blocks the worker at a step while `action` runs. Returns false if the step was not reached. */
export type Step = (job: ChaosJob, action: () => unknown, atReply: boolean) => Promise<boolean>;

const interceptRequest =
  (proxyName: keyof ChaosJob['proxies'], pattern: RegExp): Step =>
  (job, action, atReply) =>
    job.proxies[proxyName].intercept({ pattern, atReply }, action);

const interceptReport =
  (text: string): Step =>
  (job, action, atReply) => {
    const pattern = new RegExp(`/jobs/${job.name}/report.*${text}`, 's');
    return job.environment.controller.intercept({ pattern, atReply }, action);
  };

const triggerTruncate =
  (step: Step): Step =>
  async (job, ...rest) => {
    const reached = step(job, ...rest);
    await waitUntil(() => job.fixture.database.query(`TRUNCATE TABLE ${job.fixture.table}`));
    return reached;
  };

export const interceptSourceRead = interceptRequest('source', /./s);
export const interceptLoadStart = interceptRequest('backend', /^PUT /);
/** A load into the table in which a stale load would overwrite newer rows. */
export const interceptHotTableLoadStart = interceptRequest('backend', /^PUT \S+_orders\//);
export const interceptLabelCheck = interceptRequest('frontend', /get_load_state/);
export const interceptBatchRecord = interceptReport('"pendingBatches":\\[\\{');
export const interceptInsertRecord = interceptReport('"exactlyOnce":true');
export const interceptLoadEnd = interceptRequest('backend', /(^|\n)0\r\n\r\n$/);
export const interceptInsert = interceptRequest('sql', /INSERT INTO/);
export const interceptTruncateRecord = triggerTruncate(interceptReport('"statementInFlight":true'));
export const interceptTruncate = triggerTruncate(interceptRequest('sql', /TRUNCATE TABLE/));
/** A standby status update of PostgreSQL's replication protocol. */
export const interceptPositionConfirmation = interceptRequest('source', /d\0\0\0&r/);

/** A new worker's request for the change log. */
export const interceptChangeLogOpen: Step = async (job, ...rest) => {
  await job.killWorker();
  const interceptOpen = interceptRequest('source', /streamingjob-[0-9a-f]{16}|START_REPLICATION/);
  // A restart may take longer than `INTERCEPT_TIMEOUT_MS`.
  return (await interceptOpen(job, ...rest)) || interceptOpen(job, ...rest);
};
