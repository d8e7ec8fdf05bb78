import fs from 'fs';
import { expect } from 'vitest';
import { LocalJob } from './local-job';
import type { SqlClient } from './sql-client';

/** Overwrites the state file with `state`, as a restore does. Removes it if `state` is undefined. */
export function restoreState(job: LocalJob, state?: object): LocalJob {
  if (state) fs.writeFileSync(job.stateFile, `${JSON.stringify(state)}\n`);
  else fs.rmSync(job.stateFile);
  return job;
}

/** Returns the state with the job's identity, and without the fields that a worker reported. */
export const omitStatus = ({ version, namespace, name, uid, createTime, requests }) => ({
  version,
  namespace,
  name,
  uid,
  createTime,
  requests,
});

/** Deletes the insert count of a stopped job from the ledger and from its checkpoint. */
export async function deleteInsertCount(job: LocalJob, sql: SqlClient, database: string) {
  await sql.query(`DELETE FROM ${database}.streamingjob_ledger WHERE book = 'default/job/inserts'`);
  const state = await job.readState();
  return restoreState(job, {
    ...state,
    checkpoint: { ...(state.checkpoint as object), insertCount: undefined },
  });
}

/** Starts the job, expects a stall with `reason`, and returns its message. */
export async function expectStall(job: LocalJob, reason: string): Promise<string> {
  const problem = await job.start().waitForStall();
  expect(problem.reason, problem.message).toBe(reason);
  return problem.message;
}

/** Returns a job with the same manifest and a separate state file. */
export function cloneJob(job: LocalJob, name = job.name): LocalJob {
  return Object.assign(new LocalJob(JSON.parse(JSON.stringify(job.spec)), job.logins), { name });
}

/** Returns the SQL at the end of a TableClaimed message. */
export const extractReleaseSql = (message: string) => message.split('release the table with: ')[1];

/** Returns the SQL in `message` that makes a job accept an offset that it rejected. */
export const extractOverrideSql = (message: string) =>
  /Run (INSERT .*) to start from it/.exec(message)[1];
