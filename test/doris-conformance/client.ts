import { randomBytes } from 'crypto';
import { once } from 'events';
import http from 'http';
import { json } from 'stream/consumers';
import { createConnection } from 'mysql2/promise';
import type { Doris } from '../stack';

/** Opens a minimal client in a new database. It shares no code with the product's client. */
export async function openClient(doris: Doris) {
  const { host, httpPort, queryPort: port } = doris;
  const database = createUniqueName('conformance');
  const connect = ({ user, password }: Credentials = doris) =>
    createConnection({ host, port, user, password, charset: 'utf8mb4' });
  const connection = await connect();
  await connection.query(`CREATE DATABASE ${database}`);
  await connection.query(`USE ${database}`);
  const users: string[] = [];

  /** Returns rows as objects of strings, or the OK packet. */
  const runSql = async (text: string, targetConnection = connection): Promise<ServerResponse> =>
    (await targetConnection.query({ sql: text, typeCast: decodeAsText }))[0];
  const queryRows = async (text: string) => (await runSql(text)).map(Object.values);
  const [[comment]] = await queryRows('SELECT @@version_comment');
  const [, major, minor] = /(\d+)\.(\d+)/.exec(comment) ?? [];

  const sendRequest = (
    url: string,
    method: string,
    headers = {},
    { user, password }: Credentials = doris,
  ) =>
    http.request(new URL(url, `http://${host}:${httpPort}`), {
      method,
      headers,
      auth: `${user}:${password}`,
    });
  const getLoadPath = (table: string) => `/api/${database}/${table}/_stream_load`;

  /** Follows the redirect, and waits for the backend's `100 Continue` or its final response. */
  async function openLoad(table: string, extraHeaders = {}) {
    const headers = {
      expect: '100-continue',
      format: 'json',
      read_json_by_line: 'true',
      group_commit: 'off_mode',
      ...extraHeaders,
    };
    const frontendRequest = sendRequest(getLoadPath(table), 'PUT', headers);
    const [redirect] = await once(frontendRequest, 'response');
    frontendRequest.destroy();
    const request = sendRequest(redirect.headers.location, 'PUT', headers);
    const reply: Promise<ServerResponse> = once(request, 'response').then(([response]) =>
      json(response),
    );
    const accepted = await Promise.race([
      once(request, 'continue').then(() => true),
      reply.then(() => false),
    ]);
    const end = (body: LoadBody = []) => {
      if (accepted)
        request.end(Array.isArray(body) ? body.map((row) => JSON.stringify(row)).join('\n') : body);
      return reply.finally(() => request.destroy());
    };
    return { accepted, request, reply, end };
  }

  return {
    database,
    connect,
    runSql,
    queryRows,
    sendRequest,
    getLoadPath,
    openLoad,
    isAtLeast: (release: number) => Number(`${major}.${minor}`) >= release,
    load: async (table: string, body: LoadBody, headers = {}) =>
      (await openLoad(table, headers)).end(body),

    async getLabelState(label: string) {
      const request = sendRequest(`/api/${database}/get_load_state?label=${label}`, 'GET').end();
      const { data } = (await json((await once(request, 'response'))[0])) as { data: string };
      // Cloud mode returns an error for an unknown label.
      return data.endsWith('has not found') ? 'UNKNOWN' : data;
    },

    /** Creates a table whose key is its first column, `k`, and returns its name. */
    async createTable(
      valueColumns = 'v VARCHAR(8)',
      { key = 'INT', model = 'UNIQUE', extraClauses = '' } = {},
    ) {
      const name = createUniqueName('t');
      await runSql(
        `CREATE TABLE ${name} (k ${key}, ${valueColumns}) ${model} KEY(k) ${extraClauses}
          DISTRIBUTED BY HASH(k) BUCKETS 1 PROPERTIES ("replication_num" = "1")`,
      );
      return name;
    },

    async createUser(grants: string) {
      const credentials = { user: createUniqueName('u'), password: 'Conformance-1' };
      await runSql(`CREATE USER '${credentials.user}' IDENTIFIED BY '${credentials.password}'`);
      users.push(credentials.user);
      await runSql(`GRANT ${grants} TO '${credentials.user}'`);
      return credentials;
    },

    async close() {
      for (const user of users) await runSql(`DROP USER '${user}'`);
      await runSql(`DROP DATABASE ${database} FORCE`);
      await connection.end();
    },
  };
}

export type Client = Awaited<ReturnType<typeof openClient>>;
type Credentials = Pick<Doris, 'user' | 'password'>;
/** An untyped response, whose shape each test asserts. */
type ServerResponse = ReturnType<typeof JSON.parse>;
type LoadBody = object[] | string | Buffer;

const decodeAsText = (field: { buffer(): Buffer | null }) => field.buffer()?.toString() ?? null;

export function createUniqueName(prefix: string): string {
  return `${prefix}_${randomBytes(6).toString('hex')}`;
}
