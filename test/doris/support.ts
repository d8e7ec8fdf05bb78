import { once } from 'events';
import { randomBytes } from 'crypto';
import { buildCreateDatabase, buildCreateTable } from '../../src/doris/ddl';
import { Doris } from '../../src/doris/doris';
import { resolveStoredColumns } from '../../src/doris/tables';

export const confirmOwnership = async () => undefined;
export const createLabel = () => `test_${randomBytes(6).toString('hex')}`;
export const createKeyColumn = (name, type = { kind: 'int' }) => ({
  name,
  type,
  nullable: false,
  isKey: true,
});
export const createValueColumn = (name, type = { kind: 'int' }) => ({
  name,
  type,
  nullable: true,
  isKey: false,
});
export const encodeJsonLines = (rows) =>
  Buffer.from(rows.map((row) => `${JSON.stringify(row)}\n`).join(''));

/** Connects the client under test to a server from `startDoris`. `fields` override `spec.target`. */
export function connectToDoris(
  server,
  { password = server.password, computeGroup, ...fields } = {},
) {
  const target = {
    url: `${server.ca ? 'https' : 'http'}://${server.host}:${server.httpPort}`,
    queryPort: server.queryPort,
    user: server.user,
    load: { strictMode: true },
    ...fields,
  };
  const credentials = {
    getSecret: async () => password,
    getCertificate: async (ref) => ref && server.ca,
  };
  return Doris.connect(target, computeGroup, credentials);
}

export function executeStatements(doris, ...statements) {
  return doris.runFenced(confirmOwnership, async (session) => {
    for (const sql of statements) await session.execute(sql);
  });
}

/** Creates a Unique Key table, in a new database unless `database` is set. */
export async function createTestTable(
  doris,
  columns,
  { database = createLabel(), table = 't' } = {},
) {
  const name = { database, table };
  const { capabilities } = doris;
  const options = {
    model: 'unique',
    comment: "ours, 'it' \\",
    properties: { replication_num: '1' },
  };
  const create = buildCreateTable(
    capabilities,
    name,
    resolveStoredColumns(capabilities, columns),
    options,
  );
  await executeStatements(doris, buildCreateDatabase(database), create);
  return name;
}

export function openLoad(doris, name, fields = {}) {
  return doris.openLoad({
    name,
    label: createLabel(),
    columns: ['id'],
    tolerateBadRows: false,
    ...fields,
  });
}

export function loadRows(doris, name, rows, fields = {}) {
  const activeLoad = openLoad(doris, name, { columns: Object.keys(rows[0]), ...fields });
  activeLoad.write(encodeJsonLines(rows));
  return activeLoad.finish();
}

/** Returns the error with which `promise` rejects. */
export const catchRejection = (promise) =>
  promise.then(
    () => Promise.reject(new Error('Expected the promise to reject, but it resolved')),
    (error) => error,
  );

export async function listenOnLoopback(server): Promise<number> {
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return server.address().port;
}
