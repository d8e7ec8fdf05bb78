import type { MysqlSpec } from '../../api/spec';
import { toTableKey } from '../../common/table-id';
import type { ForeignKeys, Source, SourceCatalog, SourceContext } from '../source';
import { MysqlChangeLog } from './change-log';
import { validateMysqlServer, validateTableEngine } from './checks';
import { MysqlForeignKeys } from './foreign-keys';
import { Pool } from './pool';
import { createPositionCodec } from './position';
import { BinlogTable, SchemaReader } from './schema-reader';
import { MysqlServer } from './server';
import { getServerWarnings } from './server-warnings';
import { MysqlSnapshotReader } from './snapshot';

/** Connects to MySQL or MariaDB. */
export async function openMysql(spec: MysqlSpec, context: SourceContext): Promise<Source> {
  const pool = new Pool(spec, context.credentials);
  const server = await MysqlServer.inspect(pool).catch((error: unknown) => {
    pool.close();
    throw error;
  });
  const schemaReader = new SchemaReader(server, spec);
  const snapshot = new MysqlSnapshotReader(pool);
  const foreignKeys = new MysqlForeignKeys(pool, schemaReader, snapshot);
  return {
    catalog: createSourceCatalog(server, schemaReader, foreignKeys),
    snapshot,
    changeLog: new MysqlChangeLog(server, schemaReader, context.jobUid, spec.serverId),
    positions: createPositionCodec(server.flavor),
    foreignKeys,
    // The job creates nothing in the source.
    listCreatedObjects: () => [],
    cleanUp: async () => undefined,
    close: async () => pool.close(),
  };
}

function createSourceCatalog(
  server: MysqlServer,
  schemaReader: SchemaReader,
  foreignKeys: Pick<ForeignKeys, 'findAncestors'>,
): SourceCatalog {
  return {
    validateServer: (tables: BinlogTable[], needsLog) =>
      validateMysqlServer(server, tables, needsLog),
    getWarnings: () => getServerWarnings(server),
    listTables: () => schemaReader.listTables(),
    describeTables: (ids) => schemaReader.describeTables(ids),
    estimateRowCounts: (ids) => schemaReader.catalog.estimateRowCounts(ids),
    async validateTables(tables: BinlogTable[]) {
      const { problems } = await foreignKeys.findAncestors(tables);
      for (const table of tables) {
        const problem = validateTableEngine(table) ?? (await schemaReader.validateColumns(table));
        if (problem) problems.set(toTableKey(table), problem);
      }
      return problems;
    },
  };
}
