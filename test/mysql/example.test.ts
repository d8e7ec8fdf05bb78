import fs from 'fs';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { useDoris, useMirrors } from '../support/mirror';

const createMirror = useMirrors('mariadb', useDoris());

test('examples/mysql.yaml mirrors its two tables', async () => {
  const mirror = await createMirror(`CREATE TABLE user_info (id int PRIMARY KEY, name varchar(20));
    CREATE TABLE order_info LIKE user_info; CREATE TABLE unlisted LIKE user_info;
    INSERT INTO user_info VALUES (1, 'Ada')`);
  const [{ spec }] = parseAllDocuments(fs.readFileSync('examples/mysql.yaml', 'utf8')).map(
    (document) => document.toJS(),
  );
  // Replace the example's placeholder servers, credentials and databases with the test's.
  const { source, target } = mirror.job.spec;
  const { jdbcUrl, user, passwordSecretRef, database } = source.mysql;
  Object.assign(spec.source.mysql, { jdbcUrl, user, passwordSecretRef, database });
  const { tableCreateProperties, ...address } = target;
  mirror.job.spec = { ...spec, target: { ...spec.target, ...address } };

  await mirror.job.startAndWait();
  await mirror.source.query("INSERT INTO order_info VALUES (7, 'Tea')");
  await mirror.expectEqual('user_info', 'order_info');
  expect(await mirror.listTargetTables()).toEqual([
    'order_info',
    'streamingjob_ledger',
    'user_info',
  ]);
});
