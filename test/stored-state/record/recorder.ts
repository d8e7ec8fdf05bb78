import fs from 'fs';
import { createRequire } from 'module';
import path from 'path';
import { format, resolveConfig } from 'prettier';
import { expect } from 'vitest';
import type { Doris } from '../../stack';
import type { LocalJob } from '../../support/local-job';
import type { Mirror } from '../../support/mirror';
import type { SqlClient } from '../../support/sql-client';
import { dumpDoris } from '../doris-dump';
import { getSamplePath, JobSample, Json } from '../sample';
import { readCatalogIds, runStep, SourceStep } from '../source-history';

const CRASH_HOOK = path.join(__dirname, 'crash-hook.js');
const { readMergedState } = createRequire(__filename)(CRASH_HOOK);

/** `condition` runs in the worker's process, so it cannot use variables of the caller. */
export function setCrashCondition(
  job: LocalJob,
  condition: (checkpoint: Json, catalog: Json, state: Json) => unknown,
): void {
  job.launcher = ['env', `NODE_OPTIONS=--require ${CRASH_HOOK}`];
  job.launcher.push(`CRASH_CONDITION=${condition}`, `CRASH_STATE_FILE=${job.stateFile}`);
}

export async function waitForCrash(job: LocalJob): Promise<void> {
  await job.waitUntil(() => expect(job.process.signalCode).toBe('SIGKILL'));
}

/** Fails if the sample exists. */
export async function writeSample(name: string, sample: object): Promise<void> {
  const filepath = getSamplePath(name);
  const text = format(JSON.stringify(sample), { ...(await resolveConfig(filepath)), filepath });
  fs.writeFileSync(filepath, text, { flag: 'wx' });
}

/** For a job whose worker has exited. */
export async function readJobSample(
  job: LocalJob,
  control: Doris['control'],
  client: SqlClient,
  database: string,
) {
  const requestsFile = `${job.stateFile}.requests`;
  return {
    database,
    spec: job.spec,
    state: readMergedState(job.stateFile),
    requestsFile: fs.existsSync(requestsFile)
      ? JSON.parse(fs.readFileSync(requestsFile, 'utf8'))
      : undefined,
    doris: await dumpDoris(control, client, database),
  };
}

/** Records the history of a job's source, for a test to replay. */
export class SourceRecorder {
  private readonly steps: SourceStep[] = [];

  constructor(private readonly mirror: Mirror) {}

  async runSql(sql: string): Promise<void> {
    this.steps.push(await runStep(this.mirror.source, sql));
  }

  /** Starts a new job, and adds steps that recreate its publication and slot. */
  async startJob(): Promise<void> {
    const { job, source } = this.mirror;
    await job.startAndWait();
    if (source.kind !== 'postgres') return;
    const [statements] = await source.query(`
      SELECT format('CREATE PUBLICATION %I FOR TABLE %s WITH (publish_via_partition_root = %s); '
          'COMMENT ON PUBLICATION %1$I IS %4$L', pubname,
          (SELECT string_agg(prrelid::regclass::text, ', ') FROM pg_publication_rel),
          pubviaroot::text, obj_description(oid, 'pg_publication')) AS publication,
        format('SELECT pg_create_logical_replication_slot(%L, %L)', slot_name, plugin) AS slot
      FROM pg_publication, pg_replication_slots WHERE database = current_database()`);
    // These precede the job's first position, so they get the position of the previous step.
    const { end } = this.steps[this.steps.length - 1];
    for (const sql of Object.values(statements ?? {})) this.steps.push({ sql, start: end, end });
  }

  async saveSample(name: string, description: string): Promise<void> {
    const { job, source, doris, target } = this.mirror;
    const sample: JobSample = {
      description,
      ...(await readJobSample(job, doris.control, target, source.name)),
      source: { kind: source.kind, steps: this.steps, catalogIds: await readCatalogIds(source) },
    };
    await writeSample(name, sample);
  }
}
