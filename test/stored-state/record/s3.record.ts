import { expect, test } from 'vitest';
import { useS3Jobs } from '../../support/s3-job';
import { readJobSample, writeSample } from './recorder';

const createS3Job = useS3Jobs();

test('v1-s3-mid-batch', async () => {
  const { job, name, sql, control, put, remove, waitForIds, formatOffset } = await createS3Job();
  const objects = { 'a.csv': '1,a\n', 'c.csv': '3,c\n', 'e.csv': '5,e\n' };
  const holdNextInsert = async (files: Record<string, string>) => {
    await control.inject({ kind: 'holdAfterCommit', on: 'insert' });
    await put(files);
    await job.waitUntil(async () => expect(await control.listHeldLabels()).toHaveLength(1));
  };

  await put({ 'a.csv': objects['a.csv'] });
  await job.startAndWait();
  await waitForIds(1);
  await job.stop();
  // The ledger loses its keys, and the job starts a new list after the user's offset.
  await sql.query(`DELETE FROM ${name}.streamingjob_ledger WHERE entry = '${name}/a.csv'`);
  job.spec.properties.offset = formatOffset('a.csv');
  await job.startAndWait();
  await holdNextInsert({ 'b.csv': '2,b\n' });
  await remove('b.csv');
  await control.release();
  await put({ 'c.csv': objects['c.csv'] });
  await waitForIds(1, 2, 3);
  await holdNextInsert({ 'e.csv': objects['e.csv'] });
  await job.kill();
  await control.release();
  await writeSample('v1-s3-mid-batch', {
    description:
      'An S3 job after an INSERT whose reply the worker did not get. Earlier, its ledger lost a key ' +
      'and a file was deleted during its load.',
    ...(await readJobSample(job, control, sql, name)),
    objects,
  });
});
