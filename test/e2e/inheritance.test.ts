import { expect, test } from 'vitest';
import { useDoris, useMirrors } from '../support/mirror';

const createMirror = useMirrors('postgres', useDoris());

const TABLES = `CREATE TABLE metrics (id int PRIMARY KEY); INSERT INTO metrics VALUES (1);
  CREATE TABLE local_child (PRIMARY KEY (id)) INHERITS (metrics); INSERT INTO local_child VALUES (2);
  CREATE SCHEMA chunks; CREATE TABLE chunks.c1 () INHERITS (metrics); INSERT INTO chunks.c1 VALUES (3)`;

test('a parent is rejected while a child is neither copied nor excluded by name', async () => {
  const mirror = await createMirror(TABLES);
  const { job, source } = mirror;
  await job.start().waitUntil(async () => {
    expect((await job.readState()).observation.blockedTables).toMatchObject({
      reason: 'ChildTablesNotCopied',
      message: expect.stringMatching(/^Table metrics .*: "chunks.c1"\. /),
    });
  });
  await job.stop();

  mirror.sourceSpec.excludeTables = ['chunks.c1'];
  await job.startAndWait();
  await mirror.expectRows('metrics', 'SELECT * FROM ONLY metrics');
  await source.query('CREATE TABLE chunks.c2 () INHERITS (metrics)');
  await job.waitUntil(async () => {
    expect((await job.readState()).observation.blockedTables).toMatchObject({
      reason: 'ChildTablesNotCopied',
      message: expect.stringContaining(': "chunks.c2". '),
      count: 1,
    });
  });
  const verifyResult = await job.runCommand('verify', job.manifestFile, '--state', job.stateFile);
  expect(verifyResult.output).toContain('Could not compare metrics');
  expect(verifyResult.code).not.toBe(0);
  await source.query('INSERT INTO metrics VALUES (4); INSERT INTO local_child VALUES (5)');
  await mirror.expectEqual('local_child');

  await source.query('ALTER TABLE chunks.c2 NO INHERIT metrics');
  await mirror.expectRows('metrics', 'SELECT * FROM ONLY metrics');
});

test('check names the children that includeTables omits, also for a snapshot', async () => {
  const mirror = await createMirror(TABLES, { offset: 'snapshot', includeTables: ['metrics'] });
  const { code, output } = await mirror.job.runCommand('check', mirror.job.manifestFile);
  expect(output).toContain('"chunks.c1", "local_child"');
  expect(code).not.toBe(0);
});
