import { parseJdbcUrl } from '../../api/jdbc-url';
import { getExplicitTargetNames, parseServerIdRange } from '../../api/rules';
import type { JobSpec } from '../../api/spec';

/** A resource that only one job can use. Two conflict if their keys match and ranges overlap. */
export interface ExclusiveResource {
  key: string;
  range: [number, number];
  field: string;
  description: string;
}

/** Uses only the spec. The worker detects conflicts between tables that the spec does not list. */
export function listExclusiveResources(
  { source, sql, target }: JobSpec,
  namespace: string,
): ExclusiveResource[] {
  const resources: ExclusiveResource[] = [];
  const addResource = (
    key: unknown[],
    field: string,
    description: string,
    range: ExclusiveResource['range'] = [0, 0],
  ) => resources.push({ key: JSON.stringify(key), field, description, range });
  const listServers = (jdbcUrl: string, defaultPort: number) =>
    (parseJdbcUrl(jdbcUrl)?.hosts ?? []).map(({ host, port = defaultPort }) =>
      normalizeServerAddress(host, port, namespace),
    );

  const { mysql, postgres } = source;
  if (postgres?.slotName) {
    for (const server of listServers(postgres.jdbcUrl, 5432)) {
      const { slotName } = postgres;
      addResource(['slot', server, slotName], 'spec.source.postgres.slotName', `slot ${slotName}`);
    }
  }
  if (mysql?.serverId) {
    const range = parseServerIdRange(mysql.serverId);
    for (const server of listServers(mysql.jdbcUrl, 3306)) {
      addResource(
        ['id', server],
        'spec.source.mysql.serverId',
        `server ID ${mysql.serverId}`,
        range,
      );
    }
  }
  // Several INSERT jobs may write to one table, but a mirror needs exclusive use of its tables.
  const mirrorSource = sql === undefined ? mysql ?? postgres : undefined;
  if (mirrorSource) {
    const host = target.url.replace(/^https?:\/\/|(:\d+)?\/?$/g, '');
    const doris = normalizeServerAddress(host, target.queryPort, namespace);
    for (const table of getExplicitTargetNames(mirrorSource).values()) {
      const description = `Doris table ${target.database}.${table}`;
      addResource(['table', doris, target.database, table], 'spec.target', description);
    }
  }
  return resources;
}

/** Returns a canonical address. An unqualified Service name is resolved in `namespace`. */
function normalizeServerAddress(host: string, port: number, namespace: string): string {
  const name = host.toLowerCase().replace(/\.svc(\.cluster\.local)?\.?$/, '');
  return `${/[.:]|^localhost$/.test(name) ? name : `${name}.${namespace}`}:${port}`;
}
