import type { Mirror } from './mirror';

/** Creates a table in the job's Doris database. `definition` ends with the model and its key. */
export async function createTargetTable(mirror: Mirror, table: string, definition: string) {
  const [, bucketColumn] = /KEY ?\((\w+)/.exec(definition);
  await mirror.target.query(`CREATE DATABASE IF NOT EXISTS ${mirror.source.name}`);
  await mirror.target.query(`DROP TABLE IF EXISTS ${mirror.qualifyTargetTable(table)}`);
  await mirror.target.query(
    `CREATE TABLE ${mirror.qualifyTargetTable(table)} ${definition} ` +
      `DISTRIBUTED BY HASH(${bucketColumn}) BUCKETS 1 PROPERTIES ('replication_num' = '1')`,
  );
}

/** Converts the job to a `cdc_stream()` from the table `orders` into a new table `t`. */
export async function configureCdcStream(
  mirror: Mirror,
  definition: string,
  insert: string,
  fields = {},
) {
  await createTargetTable(mirror, 't', definition);
  Object.assign(mirror.sourceSpec, { table: 'orders', ...fields });
  mirror.job.spec.sql = `INSERT INTO t ${insert}`;
  delete mirror.job.spec.target.tableCreateProperties;
  return mirror;
}
