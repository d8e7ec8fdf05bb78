import type { PostgresSpec } from '../../api/spec';
import { toTableKey } from '../../common/table-id';
import type { Source, SourceCatalog, SourceContext } from '../source';
import { estimateRowCounts, listTables, readCatalog } from './catalog';
import { PostgresChangeLog } from './change-log';
import { getWarnings, validateServer } from './checks';
import { listChildTables } from './inheritance';
import { postgresPositions } from './position';
import { PostgresPredecessors } from './predecessors';
import { connectToServer, Server } from './server';
import { dropSlot } from './slot';
import { PostgresSnapshotReader } from './snapshot';
import { quoteName } from './sql';
import type { Table } from './table';

export async function openPostgres(spec: PostgresSpec, context: SourceContext): Promise<Source> {
  const server = await connectToServer(spec, context);
  const changeLog = new PostgresChangeLog(server);
  return {
    catalog: createSourceCatalog(server),
    snapshot: new PostgresSnapshotReader(server),
    changeLog,
    positions: postgresPositions,
    predecessors: new PostgresPredecessors(server),
    listCreatedObjects: () => listCreatedObjects(server),
    cleanUp: () => dropCreatedObjects(server),
    async close() {
      await changeLog.closeReaders();
      server.pool.close();
    },
  };
}

function createSourceCatalog(server: Server): SourceCatalog {
  return {
    validateServer: (tables: Table[], needsLog) => validateServer(server, tables, needsLog),
    getWarnings: () => getWarnings(server),
    listTables: () => listTables(server),
    listChildTables: () => listChildTables(server),
    async describeTables(ids) {
      const entries = await readCatalog(server, ids);
      const tables = new Map(entries.map(({ table }) => [toTableKey(table), table]));
      return ids.flatMap((id) => tables.get(toTableKey(id)) ?? []);
    },
    estimateRowCounts: (ids) => estimateRowCounts(server, ids),
    async validateTables(tables) {
      const entries = await readCatalog(server, tables);
      return new Map(
        entries.flatMap(({ table, problem }) => (problem ? [[toTableKey(table), problem]] : [])),
      );
    },
  };
}

function listCreatedObjects({ spec, slotName, publicationName }: Server): string[] {
  return [
    ...(spec.slotName ? [] : [`replication slot ${slotName}`]),
    ...(spec.publicationName ? [] : [`publication ${publicationName}`]),
  ];
}

async function dropCreatedObjects(server: Server): Promise<void> {
  const { spec, pool, publicationName, isStandby } = server;
  if (!spec.slotName) await dropSlot(server);
  if (!spec.publicationName && !isStandby) {
    await pool.query(`DROP PUBLICATION IF EXISTS ${quoteName(publicationName)}`);
  }
}
