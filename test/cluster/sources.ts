import { CreateBucketCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import fs from 'fs';
import { startMysql, startPostgres, startS3 } from '../stack';
import { createMysqlClient, createPostgresClient, SqlClient } from '../support/sql-client';
import { NODE_IP, POD_NETWORK, S3_PORT } from './network';

export type Query = SqlClient['query'];

/** A real source whose rows `(id, note)` a job copies to the Doris table `items`. */
export interface Source {
  name: string;
  /** The keys of the job's Secret. */
  secret: Record<string, string>;
  /** `source`, and `sql` if the job has one. */
  spec: object;
  /** Applies change number `step`. */
  applyChange(step: number): Promise<unknown>;
  /** Ordered by id. */
  readRows(): Promise<unknown[]>;
}

const INITIAL_ROW_COUNT = 2000;

async function createDatabaseSource(
  name: string,
  query: Query,
  password: string,
  settings: object,
) {
  const values = Array.from({ length: INITIAL_ROW_COUNT }, (_, id) => `(${id}, 'first ${id}')`);
  await query('CREATE TABLE items (id int PRIMARY KEY, note varchar(40))');
  await query(`INSERT INTO items VALUES ${values.join()}`);
  const passwordSecretRef = { name, key: 'password' };
  return {
    name,
    secret: { password },
    spec: { source: { [name]: { ...settings, passwordSecretRef, offset: 'initial' } } },
    async applyChange(step: number) {
      await query(`INSERT INTO items VALUES (${INITIAL_ROW_COUNT + step}, 'added é😀 ${step}')`);
      await query(
        `UPDATE items SET note = 'changed ${step}' WHERE id = ${(step * 7) % INITIAL_ROW_COUNT}`,
      );
      await query(`DELETE FROM items WHERE id = ${(step * 13) % INITIAL_ROW_COUNT}`);
    },
    readRows: () => query('SELECT id, note FROM items ORDER BY id'),
  };
}

export async function startPostgresSource(): Promise<Source & { query: Query }> {
  const { port, user, password, dataDirectory } = await startPostgres();
  const { query } = createPostgresClient({ port, user, password });
  fs.appendFileSync(`${dataDirectory}/pg_hba.conf`, `host all all ${POD_NETWORK} scram-sha-256\n`);
  await query('SELECT pg_reload_conf()');
  const jdbcUrl = `jdbc:postgresql://${NODE_IP}:${port}/postgres`;
  const settings = { jdbcUrl, user, database: 'postgres', schema: 'public' };
  return { ...(await createDatabaseSource('postgres', query, password, settings)), query };
}

export async function startMysqlSource(): Promise<Source> {
  const server = await startMysql();
  await createMysqlClient(server).query('CREATE DATABASE shop');
  const { query } = createMysqlClient({ ...server, database: 'shop' });
  const settings = {
    jdbcUrl: `jdbc:mysql://${NODE_IP}:${server.port}`,
    user: server.user,
    database: 'shop',
  };
  return createDatabaseSource('mysql', query, server.password, settings);
}

/** The target is a Duplicate Key table, so a file that is loaded twice is detected. */
export async function startS3Source(doris: Query): Promise<Source> {
  const { endpoint, accessKey, secretKey } = await startS3({ port: S3_PORT });
  const credentials = { accessKeyId: accessKey, secretAccessKey: secretKey };
  const client = new S3Client({ endpoint, credentials, region: 'us-east-1', forcePathStyle: true });
  await client.send(new CreateBucketCommand({ Bucket: 'files' }));
  await doris(`CREATE DATABASE ${getDorisDatabaseName('s3')}`);
  await doris(
    `CREATE TABLE ${getDorisDatabaseName('s3')}.items (id INT, note VARCHAR(40)) DUPLICATE KEY (id)
     DISTRIBUTED BY HASH (id) BUCKETS 1 PROPERTIES ("replication_num" = "1")`,
  );
  const rows: unknown[] = [];
  const s3 = {
    uri: 's3://files/items/*.csv',
    endpoint,
    region: 'us-east-1',
    usePathStyle: true,
    accessKeySecretRef: { name: 's3', key: 'accessKey' },
    secretKeySecretRef: { name: 's3', key: 'secretKey' },
    format: 'csv',
  };
  return {
    name: 's3',
    secret: { accessKey, secretKey },
    spec: {
      source: { s3 },
      sql: `INSERT INTO ${getDorisDatabaseName('s3')}.items SELECT * FROM S3()`,
    },
    async applyChange(step) {
      const Key = `items/${String(step).padStart(6, '0')}.csv`;
      await client.send(
        new PutObjectCommand({ Bucket: 'files', Key, Body: `${step},file ${step}\n` }),
      );
      rows.push({ id: `${step}`, note: `file ${step}` });
    },
    readRows: async () => rows,
  };
}

export const getDorisDatabaseName = (source: string) => `from_${source}`;
