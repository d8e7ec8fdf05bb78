import { afterAll, afterEach, beforeAll, expect } from 'vitest';
import { startDoris, startS3 } from '../stack';
import { LocalJob, createTargetSpec } from './local-job';
import { createS3Bucket, startS3Proxy, createS3SourceSpec } from './s3-files';
import { createDorisClient } from './sql-client';

const SPECIAL_CHARACTER_SECRET_KEY = `a'b"c\\d/+=%41 é-hidden-key`;

/** Starts MinIO and the stand-in for a test file, and returns a factory for S3 jobs. */
export function useS3Jobs(version = '4.x') {
  const jobs: LocalJob[] = [];
  let [doris, s3, files, proxy, sql] = [];
  let jobCount = 0;

  beforeAll(async () => {
    [doris, s3] = await Promise.all([
      startDoris({ version }),
      startS3({ secretKey: SPECIAL_CHARACTER_SECRET_KEY }),
    ]);
    [files, proxy, sql] = [
      await createS3Bucket(s3),
      await startS3Proxy(s3.endpoint),
      createDorisClient(doris),
    ];
  });
  afterEach(async () => {
    await Promise.all(jobs.splice(0).map((job) => job.dispose()));
    await doris.control.clearFaults();
    proxy.before = () => undefined;
  });
  afterAll(async () => {
    await sql.close();
    proxy.stop();
    await Promise.all([doris.stop(), s3.stop()]);
  });

  /** Creates an unstarted job that loads a dedicated prefix into the Duplicate Key table `t`. */
  return async ({
    glob = '*.csv',
    source = {},
    properties = {},
    select = 'SELECT * FROM S3()',
  } = {}) => {
    const name = `case${++jobCount}`;
    await sql.query(`CREATE DATABASE ${name}`);
    await sql.query(
      `CREATE TABLE ${name}.t (id INT NOT NULL, word VARCHAR(8)) DUPLICATE KEY(id) ` +
        `DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES ('replication_num' = '1')`,
    );
    const job = new LocalJob(
      {
        properties: { maxInterval: 1, ...properties },
        source: {
          s3: createS3SourceSpec(proxy.endpoint, `s3://${files.bucket}/${name}/${glob}`, source),
        },
        sql: `INSERT INTO ${name}.t ${select}`,
        target: createTargetSpec(doris, { tableCreateProperties: undefined }),
      },
      { doris: doris.password, accessKey: s3.accessKey, secretKey: s3.secretKey },
    );
    jobs.push(job);
    const readRows = () => sql.query(`SELECT id, word FROM ${name}.t ORDER BY id`);
    const readIds = async () => (await readRows()).map(({ id }) => Number(id));
    return {
      job,
      name,
      sql,
      proxy,
      control: doris.control,
      readRows,
      readIds,
      formatOffset: (key: string) => JSON.stringify({ fileName: `${name}/${key}` }),
      remove: (key: string) => files.delete(`${name}/${key}`),
      async put(bodies: Record<string, string | Buffer>) {
        for (const [key, body] of Object.entries(bodies)) await files.put(`${name}/${key}`, body);
      },
      /** Waits until the target contains exactly `expectedIds`. */
      waitForIds: (...expectedIds: number[]) =>
        job.waitUntil(async () => expect(await readIds()).toEqual(expectedIds)),
    };
  };
}
