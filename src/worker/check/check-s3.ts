import type { S3Spec } from '../../api/spec';
import { describeTable } from '../../doris/tables';
import { Bucket } from '../../s3/bucket';
import { isLoadable } from '../../s3/file-finder';
import { parseStartAfterKey, parseLocation } from '../../s3/location';
import { S3_RESTART_OPTIONS } from '../jobs/s3';
import { S3Function } from '../statements/s3/s3-function';
import { checkLedger } from './check-doris';
import type { CheckContext } from './check-context';
import { checkTableOwnership } from './check-start';

export async function checkS3(check: CheckContext, spec: S3Spec): Promise<void> {
  const { job, doris, statement, findings } = check;
  await findings.runStep(() => checkFiles(check, spec));
  if (!doris || !statement) return;
  const { target } = statement;
  await checkLedger(doris, target.database, findings);
  const table = await describeTable(doris, target);
  if (!table) return;
  const hasRecoveryRequest = (job.spec.properties.offset ?? job.requests.resync) !== undefined;
  await checkTableOwnership(
    check,
    doris,
    table,
    hasRecoveryRequest ? 'userOffset' : 'noCheckpoint',
    S3_RESTART_OPTIONS,
  );
}

/** The worker lists the bucket and Doris reads it, so both must reach it. */
async function checkFiles(check: CheckContext, spec: S3Spec): Promise<void> {
  const { job, credentials, findings, doris } = check;
  const location = parseLocation(spec);
  const startAfterKey = parseStartAfterKey(job.spec.properties.offset, location);
  const bucket = new Bucket(location, spec, credentials);
  try {
    const s3 = doris && (await findings.runStep(async () => new S3Function(doris, bucket, spec)));
    const { objects, nextStartAfterKey } = await bucket.list(startAfterKey);
    findings.addSuccess(`Listed bucket ${location.bucket} at ${location.endpoint}`);
    const file = objects.find((object) => isLoadable(location.glob, object));
    if (!file) {
      const scopeText =
        nextStartAfterKey === undefined ? 'yet' : `among the first ${objects.length} keys`;
      findings.add('warning', [
        { reason: 'NoFiles', message: `No file matches ${spec.uri} ${scopeText}.` },
      ]);
    } else if (s3) {
      await s3.readColumnNames([file]);
      findings.addSuccess(`Doris can read ${file.key}`);
    }
  } finally {
    bucket.close();
  }
}
