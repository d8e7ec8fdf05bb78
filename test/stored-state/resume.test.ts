import fs from 'fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { GTID_MODE } from '../mysql/source-fixture';
import { Database, Doris, startDoris, startMariadb, startMysql } from '../stack';
import { startPostgres, startS3 } from '../stack';
import { LocalJob, createTargetSpec } from '../support/local-job';
import { restoreState } from '../support/lost-status';
import { Mirror } from '../support/mirror';
import { createS3Bucket } from '../support/s3-files';
import { createSourceDatabase, SourceKind } from '../support/source-database';
import { createDorisClient, SqlClient } from '../support/sql-client';
import { restoreDoris } from './doris-dump';
import { getClaimDigest, rebaseState } from './rebase';
import { JobSample, Json, listJobSamples, readSample } from './sample';
import { readCatalogIds, runStep } from './source-history';

const S3_SAMPLE = 'v1-s3-mid-batch';
const ORDERS_CHANGES = `
  INSERT INTO orders (id) VALUES (500); UPDATE orders SET id = 501 WHERE id = 1;
  DELETE FROM orders WHERE id = 2`;

interface ResumeCase {
  /** Runs in the source while the worker is down. */
  changes: string;
  /** Runs in Doris while the worker is down. */
  dorisChange?: string;
  /** For each Doris table, the source query that returns its rows. */
  expectedRows: Record<string, string>;
  /** The tables that need a new snapshot. For any other, one would hide state that was not resumed. */
  resyncedTables?: string[];
  checkResult?(mirror: Mirror): Promise<void>;
}

const selectAll = (...tables: string[]) =>
  Object.fromEntries(tables.map((table) => [table, `SELECT * FROM ${table}`]));

/** A second row with the values of the first, which the recording release loaded. */
const DUPLICATE_TYPED_ROW = `
  CREATE TEMPORARY TABLE typed_row AS SELECT * FROM column_types;
  UPDATE typed_row SET id = 2; INSERT INTO column_types SELECT * FROM typed_row`;

async function expectEqualTypedRows(mirror: Mirror) {
  await mirror.expectRows('column_types', 'SELECT id FROM column_types', 'id');
  const [first, second] = await mirror.readTargetRows('column_types');
  expect({ ...second, id: first.id }).toEqual(first);
}

const cases: Record<string, ResumeCase> = {
  'v1-mariadb-mid-snapshot': {
    changes: `${ORDERS_CHANGES}; ${DUPLICATE_TYPED_ROW};
      DELETE FROM authors WHERE id = 1; UPDATE contracts SET note = 'b'`,
    expectedRows: {
      ...selectAll('authors', 'books', 'payments'),
      orders: 'SELECT id, note FROM orders',
    },
    async checkResult(mirror) {
      await mirror.expectRows('contracts', 'SELECT id, note FROM contracts', 'id, note');
      await expectEqualTypedRows(mirror);
    },
  },
  'v1-mariadb-mid-resync': {
    changes: `XA COMMIT 'x'; ${ORDERS_CHANGES}; DELETE FROM customers WHERE id = 1;
      INSERT INTO added VALUES (1)`,
    expectedRows: selectAll('added', 'customers', 'invoices', 'orders'),
    async checkResult(mirror) {
      // The shadow table is swapped in, and the tables that the job no longer copies remain.
      await mirror.job.waitUntil(async () =>
        expect((await mirror.listTargetTables()).join(' ')).toBe(
          'added customers deselected dropped invoices orders streamingjob_ledger',
        ),
      );
      await mirror.expectEqual('customers');
      expect(await mirror.readTargetRows('dropped')).toHaveLength(3);
    },
  },
  'v1-mariadb-stalled': {
    changes: ORDERS_CHANGES,
    dorisChange: 'DROP COLUMN total',
    expectedRows: selectAll('orders'),
  },
  'v1-mariadb-unique-key-stream': {
    changes: ORDERS_CHANGES,
    expectedRows: { t: 'SELECT id + 100 AS id, upper(note) AS note FROM orders' },
  },
  'v1-mysql-mid-alter': {
    changes: `${ORDERS_CHANGES}; ${DUPLICATE_TYPED_ROW}`,
    expectedRows: selectAll('orders'),
    resyncedTables: ['orders'],
    checkResult: expectEqualTypedRows,
  },
  'v1-postgres-mid-transaction': {
    changes: `${ORDERS_CHANGES}; ${DUPLICATE_TYPED_ROW};
      UPDATE accounts SET note = 'abc'; UPDATE events SET id = 12 WHERE id = 1`,
    expectedRows: selectAll('accounts', 'events', 'orders'),
    resyncedTables: ['orders'],
    checkResult: expectEqualTypedRows,
  },
  'v1-postgres-append-only-stream': {
    changes: `INSERT INTO orders VALUES (7, 'g')`,
    expectedRows: { t: 'SELECT id, note FROM orders' },
  },
  'v1-postgres-rejected-batch': { changes: ORDERS_CHANGES, expectedRows: selectAll('orders') },
  'v1-postgres-snapshot-only': {
    changes: `INSERT INTO orders VALUES (500, 'g')`,
    expectedRows: selectAll('orders'),
    checkResult: async ({ job }) => expect(await job.waitForExit()).toBe(0),
  },
};

let doris: Doris;
let s3: Awaited<ReturnType<typeof startS3>>;
let servers: Record<SourceKind, Database>;
const mirrors: Record<string, Mirror> = {};

/** Restores the sample's manifest, state and Doris tables for `job`. `source` replaces `spec.source`. */
async function restoreJob(job: LocalJob, sample: JobSample, source: Json, client: SqlClient) {
  const { url, queryPort } = createTargetSpec(doris);
  const { spec, database, state, requestsFile } = sample;
  job.spec = { ...spec, source, target: { ...spec.target, url, queryPort } };
  job.spec.target.database &&= database;
  let dump = JSON.stringify(sample.doris);
  if (spec.sql) dump = dump.replaceAll(getClaimDigest(spec), getClaimDigest(job.spec));
  await restoreDoris(client, database, JSON.parse(dump));
  restoreState(job, state);
  if (requestsFile) fs.writeFileSync(`${job.stateFile}.requests`, JSON.stringify(requestsFile));
}

async function restoreMirror(name: string): Promise<void> {
  const recorded = readSample(name);
  const { kind } = recorded.source;
  const source = await createSourceDatabase(kind, servers[kind]);
  const mirror = (mirrors[name] = new Mirror(source, doris, {}));
  const sample = { ...recorded, database: source.name };
  const steps = [];
  for (const { sql } of sample.source.steps) steps.push(await runStep(source, sql));
  const replayed = { kind, steps, catalogIds: await readCatalogIds(source) };
  const stateJson = JSON.stringify(recorded.state).replaceAll(recorded.database, source.name);
  sample.state = rebaseState(JSON.parse(stateJson), sample.source, replayed);
  const [{ jdbcUrl, database, user, ...sourceFields }] = Object.values<Json>(sample.spec.source);
  await restoreJob(mirror.job, sample, source.createSpec(sourceFields), mirror.target);

  const { changes, dorisChange } = cases[name];
  await runStep(source, changes);
  if (dorisChange) {
    await mirror.target.query(`ALTER TABLE ${mirror.qualifyTargetTable('orders')} ${dorisChange}`);
  }
}

/** The worker would write an unrecognised claim again under another key. */
async function expectSameClaimCount(client: SqlClient, database: string, sample: JobSample) {
  const ledger = sample.doris.tables.find(({ name }) => name === 'streamingjob_ledger');
  if (!ledger) return;
  const claims = await client.query(
    `SELECT entry FROM ${database}.streamingjob_ledger WHERE book = '/claims'`,
  );
  expect(claims).toHaveLength(ledger.rows.filter(([book]) => book === '/claims').length);
}

beforeAll(async () => {
  let mariadb, mysql, postgres;
  [doris, s3, mariadb, mysql, postgres] = await Promise.all([
    startDoris({ version: '4.x' }),
    startS3(),
    startMariadb(),
    startMysql({ settings: GTID_MODE }),
    startPostgres(),
  ]);
  servers = { mariadb, mysql, postgres };
  // Sequentially, because `runStep` needs to be the only writer of its server.
  for (const name of Object.keys(cases)) await restoreMirror(name);
});

afterAll(async () => {
  await Promise.all(Object.values(mirrors).map((mirror) => mirror.dispose()));
  await Promise.all([doris, s3, ...Object.values(servers ?? {})].map((server) => server?.stop()));
});

test('every sample has a test', () => {
  expect([...Object.keys(cases), S3_SAMPLE].sort()).toEqual(listJobSamples().sort());
});

describe.concurrent('a worker resumes from', () => {
  for (const [name, { expectedRows, resyncedTables = [], checkResult }] of Object.entries(cases)) {
    test(name, async () => {
      const sample = readSample(name);
      const mirror = mirrors[name];
      const { job } = mirror;
      const readPosition = async () =>
        ((await job.readState()).checkpoint as Json).progress.position;
      const { xa, ...startPosition } = (await readPosition()) ?? {};

      job.start();
      for (const [table, sql] of Object.entries(expectedRows)) await mirror.expectRows(table, sql);
      await checkResult?.(mirror);
      if (job.process.exitCode === null) await job.stop();

      const snapshotLines = job.output.split('\n').filter((x) => x.includes('Copying a table'));
      expect(snapshotLines.map((line) => JSON.parse(line).table)).toEqual(resyncedTables);
      expect(Object.keys((await readPosition()) ?? {})).toEqual(
        expect.arrayContaining(Object.keys(startPosition)),
      );
      await expectSameClaimCount(mirror.target, mirror.source.name, sample);
    });
  }

  test(S3_SAMPLE, async () => {
    const sample = readSample(S3_SAMPLE);
    const { database, objects, spec } = sample;
    const files = await createS3Bucket(s3);
    // The offset excludes the first new key. The second sorts before loaded keys, and is loaded.
    const newObjects = { '0.csv': '0,z\n', 'd.csv': '4,d\n', 'f.csv': '6,f\n' };
    for (const [key, body] of Object.entries({ ...objects, ...newObjects })) {
      await files.put(`${database}/${key}`, body);
    }
    const { accessKey, secretKey, endpoint } = s3;
    const job = new LocalJob(spec, { doris: doris.password, accessKey, secretKey });
    const client = createDorisClient(doris);
    try {
      await restoreJob(job, sample, { s3: { ...spec.source.s3, endpoint } }, client);
      const readIds = async () =>
        (await client.query(`SELECT id FROM ${database}.t ORDER BY id`)).map(({ id }) => id).join();
      await job.start().waitUntil(async () => expect(await readIds()).toBe('1,2,3,4,5,6'));
      await job.stop();
      expect(await readIds()).toBe('1,2,3,4,5,6');
      expect((await job.readState()).observation.jobRuntimeMsg).toContain(`${database}/b.csv`);
      await expectSameClaimCount(client, database, sample);
    } finally {
      await Promise.all([job.dispose(), client.close()]);
    }
  });
});
