import { createConnection } from 'mysql2/promise';
import { JsonWriter } from '../../src/cdc/json-writer';
import { MysqlCatalog } from '../../src/cdc/mysql/catalog';
import type { CapturedMysqlTable } from '../../src/cdc/mysql/column-types';
import { Pool } from '../../src/cdc/mysql/pool';
import { isRowsEvent, RowDecoder } from '../../src/cdc/mysql/row-decoder';
import { MysqlSnapshotReader } from '../../src/cdc/mysql/snapshot';
import { TableMapCache } from '../../src/cdc/mysql/table-map';
import { InvalidRowError } from '../../src/cdc/row-encoder';
import { DELETE_SIGN } from '../../src/common/column-type';
import { captureTable, CaptureOptions, createSourceContext } from '../support/source-harness';

const READER = { user: 'reader', password: 'reader-secret' };
export const TABLE_MAP_EVENT = 19;

export const getTableId = (name: string) => ({ schema: 'shop', name });

export function openPool(fields, { password = READER.password, ca = undefined } = {}) {
  const spec = { user: READER.user, database: 'shop', ...fields };
  return new Pool(spec, createSourceContext(password, { ca }).credentials);
}

/** Opens a superuser session in a new database `shop`, on which READER has SELECT. */
export async function openShopDatabase({ port, user, password }) {
  const connection = await createConnection({
    ...{ host: '127.0.0.1', port, user, password },
    multipleStatements: true,
    typeCast: (field) => field.buffer()?.toString() ?? null,
  });
  const sql = async (text): Promise<Record<string, string>[]> =>
    (await connection.query(text))[0] as never;
  await sql(`CREATE DATABASE shop CHARACTER SET utf8mb4; USE shop;
    SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES';
    CREATE USER ${READER.user} IDENTIFIED BY '${READER.password}';
    GRANT SELECT ON shop.* TO ${READER.user};
    GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO ${READER.user}`);
  return { sql, close: () => connection.destroy() };
}

/** Records each change as `[change, row]`, or as `['error', message]`. */
export class ChangeRecorder {
  changes = [];
  isFull = false;
  getTable = () => undefined;
  checkBackPressure = () => undefined;
  upsert = (encoder, row) => this.record('upsert', encoder, row);
  delete = (encoder, row) => this.record('delete', encoder, row);
  reread = (encoder, row) => this.record('reread', encoder, row);

  update(encoder, before, after) {
    if (!encoder.hasSameKey(before, after)) this.delete(encoder, before);
    this.upsert(encoder, after);
  }

  private record(change, encoder, row) {
    const out = new JsonWriter();
    try {
      encoder.writeKey(out, row);
      if (change === 'upsert') encoder.finishUpsert(out, row);
      else out.writeAscii('}');
    } catch (error) {
      if (!(error instanceof InvalidRowError)) throw error;
      return void this.changes.push(['error', error.message]);
    }
    const values = JSON.parse(out.bytes.toString('utf8', 0, out.length));
    delete values[DELETE_SIGN];
    this.changes.push([change, values]);
  }
}

/** Reads single tables through the catalog, the snapshot and the row decoder, as READER. */
export class TableReader {
  pool: Pool;
  catalog: MysqlCatalog;
  snapshot: MysqlSnapshotReader;

  constructor(port: number, parameters = '') {
    this.pool = openPool({ jdbcUrl: `jdbc:mysql://127.0.0.1:${port}?${parameters}` });
    this.catalog = new MysqlCatalog(this.pool);
    this.snapshot = new MysqlSnapshotReader(this.pool);
  }

  async capture(name, options: CaptureOptions = {}) {
    const [source] = await this.catalog.describeTables([getTableId(name)]);
    return captureTable(source, options) as CapturedMysqlTable;
  }

  async read(table, after = undefined, upTo = undefined) {
    const recorder = new ChangeRecorder();
    await this.snapshot.readSplit(table, after, upTo, recorder);
    return recorder.changes;
  }

  async readKeys(table, keys) {
    const recorder = new ChangeRecorder();
    await this.snapshot.readKeys(table, keys, recorder);
    return recorder.changes;
  }

  /** Returns the table map and rows events that `write` logs, without header and checksum. */
  async captureEvents(write) {
    const { Log_name: File, File_size: Position } = (
      await this.pool.query('SHOW BINARY LOGS')
    ).pop();
    await write();
    const connection = await this.pool.connect();
    await connection.query("SET @master_binlog_checksum = 'CRC32', @mariadb_slave_capability = 4");
    // COM_BINLOG_DUMP with the non-blocking flag, which stops at the end of the binlog.
    const dump = Buffer.from([0x12, 0, 0, 0, 0, 1, 0, 99, 0, 0, 0, ...Buffer.from(File)]);
    dump.writeUInt32LE(Number(Position), 1);
    const events: { type: number; body: Buffer }[] = [];
    await connection.runCommand(dump, {
      onPacket(bytes, start, end) {
        if (bytes[start] === 0xfe) return true;
        events.push({ type: bytes[start + 5], body: bytes.subarray(start + 20, end - 4) });
        return false;
      },
    });
    connection.close();
    return events.filter(({ type }) => type === TABLE_MAP_EVENT || isRowsEvent(type));
  }

  /** Decodes `events`. One that cannot be applied is returned as `['invalidated', cause]`. */
  async decode(table, events) {
    const recorder = new ChangeRecorder();
    const decoder = new RowDecoder(this.pool, recorder);
    await decoder.prepare(table);
    const maps = new TableMapCache();
    let map;
    for (const { type, body } of events) {
      if (type === TABLE_MAP_EVENT) map = maps.read(body);
      const cause = type !== TABLE_MAP_EVENT && decoder.decode(type, map, table, body);
      if (cause) recorder.changes.push(['invalidated', cause]);
    }
    return recorder.changes;
  }

  async readChanges(table, write) {
    return this.decode(table, await this.captureEvents(write));
  }
}
