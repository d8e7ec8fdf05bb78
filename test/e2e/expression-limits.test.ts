import { expect, test } from 'vitest';
import { useDoris, useMirrors } from '../support/mirror';

const createMirror = useMirrors('mariadb', useDoris());

test('verify and cascades look up 1,100 keys of 10 columns', async () => {
  const columns = [...'abcdefghij'];
  const definitions = columns.map((column) => `${column} int`);
  const values = columns.map((column) => `n AS ${column}`);
  const mirror = await createMirror(
    ({ generateSeries }) => `
      CREATE TABLE parents (${definitions}, PRIMARY KEY (${columns}));
      CREATE TABLE children (id int PRIMARY KEY, ${definitions},
        FOREIGN KEY (${columns}) REFERENCES parents (${columns}) ON DELETE CASCADE);
      INSERT INTO parents SELECT ${values} FROM ${generateSeries(1100)};
      INSERT INTO children SELECT a, parents.* FROM parents`,
  );
  const { job } = mirror.disableDriftDetection();
  await job.startAndWait();
  await mirror.expectEqual('parents', 'children');

  await mirror.target.query(`TRUNCATE TABLE ${mirror.qualifyTargetTable('parents')}`);
  const verifyArguments = [job.manifestFile, 'parents', '--state', job.stateFile, '--repair'];
  const { output } = await job.runCommand('verify', ...verifyArguments);
  expect(output).toContain('Repaired: 1,100 of 1,100 rows differ; 1,100 repaired.');

  await mirror.source.query('DELETE FROM parents WHERE a > 1');
  await mirror.expectEqual('parents', 'children');
});
