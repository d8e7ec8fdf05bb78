import { randomUUID } from 'crypto';
import type { Credentials } from '../../api/credentials';
import { Doris } from '../../doris/doris';
import type { LocalJob } from '../host/file-host';
import { JobStatement } from '../statements/job-statement';
import { checkDatabase } from './check-database';
import {
  checkInsertSession,
  checkInsertTarget,
  checkMirrorGrants,
  skipOwnershipCheck,
} from './check-doris';
import { Finding, Findings } from './findings';
import { checkRoundTrip } from './round-trip';

/** Finds every problem that would keep a new job from running. Only `roundTrip` writes anything. */
export async function checkJob(
  localJob: LocalJob,
  credentials: Credentials,
  options: { roundTrip?: boolean },
): Promise<Finding[]> {
  const { spec } = localJob;
  const findings = new Findings();
  const statement = await findings.runStep(async () =>
    spec.sql === undefined ? undefined : new JobStatement(spec),
  );
  const insertTarget = statement?.target;
  const doris = await findings.runStep(() =>
    Doris.connect(spec.target, spec.properties.computeGroup, credentials),
  );
  if (doris)
    findings.addSuccess(`Connected to Doris ${doris.capabilities.version} as ${spec.target.user}`);
  const check = {
    job: { ...localJob, uid: randomUUID() },
    signal: new AbortController().signal,
    host: { confirmOwnership: skipOwnershipCheck },
    reporter: { requests: localJob.requests },
    credentials,
    findings,
    statement,
    doris,
  };

  const { s3 } = spec.source;
  if (s3) await findings.runStep(async () => (await import('./check-s3')).checkS3(check, s3));
  const configs = s3 ? [] : await findings.runStep(() => checkDatabase(check));

  const database = insertTarget?.database ?? spec.target.database;
  if (doris && database !== undefined) {
    await findings.runStep(async () => {
      if (insertTarget) await checkInsertTarget(doris, insertTarget, findings);
      if (spec.sql === undefined) await checkMirrorGrants(doris, database, configs ?? [], findings);
    });
    if (insertTarget)
      await findings.runStep(() => checkInsertSession(doris, spec.properties.session));
    if (options.roundTrip) await findings.runStep(() => checkRoundTrip(doris, database, findings));
  }
  await doris?.close();
  return findings.all;
}
