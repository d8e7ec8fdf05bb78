import { describe, expect, test } from 'vitest';
import { configureCdcStream } from '../support/cdc-stream';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { createMysqlClient } from '../support/sql-client';

const ORDERS = 'CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(20))';
const doris = useDoris();

async function getCheckErrors({ job }: Mirror) {
  const { code, output } = await job.runCommand('check', job.manifestFile, '-o', 'json');
  const errors = JSON.parse(output).filter(({ level }) => level === 'error');
  expect(code).toBe(errors.length > 0 ? 1 : 0);
  return errors;
}

describe.each(['mariadb', 'mysql'] as const)('check on %s', (kind) => {
  const createMirror = useMirrors(kind, doris);

  test('reports a missing privilege and a keyless table together, with a working GRANT', async () => {
    const mirror = await createMirror(`${ORDERS}; CREATE TABLE keyless (a INT)`);
    const admin = createMysqlClient(mirror.source.server);
    try {
      await admin.query(`REVOKE REPLICATION SLAVE ON *.* FROM ${mirror.source.user}`);
      const messages = (await getCheckErrors(mirror)).map(({ message }) => message).join('\n');
      expect(messages).toMatch(/keyless.*primary key/);
      await admin.query(/GRANT [^;\n]*/.exec(messages)[0]);
    } finally {
      await admin.close();
    }
    mirror.sourceSpec.excludeTables = ['keyless'];
    expect(await getCheckErrors(mirror)).toEqual([]);
  });

  test('rejects a cdc_stream() whose target key depends on a non-key column', async () => {
    const mirror = await createMirror(ORDERS);
    const select = 'SELECT note, id FROM cdc_stream()';
    await configureCdcStream(mirror, '(note VARCHAR(80), id INT) UNIQUE KEY(note)', select);
    expect(await getCheckErrors(mirror)).toMatchObject([
      { reason: 'StatementRefused', message: expect.stringContaining('note depends on note') },
    ]);
    await configureCdcStream(mirror, '(note VARCHAR(80), id INT) DUPLICATE KEY(note)', select);
    expect(await getCheckErrors(mirror)).toEqual([]);
  });
});
