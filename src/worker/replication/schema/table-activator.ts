import { forEachConcurrently } from '../../../common/async';
import { runForTable } from '../../../common/errors';
import { SourceTableId, TableKey, toTableKey } from '../../../common/table-id';
import { MAX_CONCURRENT_TABLES } from '../../../doris/tables';
import type { TargetProvisioner } from '../../sinks/sink';
import type { TableRecord } from '../../tables/stored-formats';
import type { TableRegistry } from '../../tables/table-registry';
import { ActiveTable, ActiveTables } from '../active-tables';

/** Opens a writer for each replicated table, and keeps the resulting versions. */
export class TableActivator {
  private readonly tables = new Map<TableKey, ActiveTable>();
  readonly activeTables: ActiveTables = this.tables;

  constructor(
    private readonly registry: TableRegistry,
    private readonly sink: Pick<TargetProvisioner, 'openWriter'>,
  ) {}

  isActive(table: SourceTableId): boolean {
    return this.tables.has(toTableKey(table));
  }

  deactivateTable(table: SourceTableId): void {
    this.tables.delete(toTableKey(table));
  }

  /** Activates the current records of `tables`. Returns those without a usable shadow table. */
  async tryActivateTables(tables: SourceTableId[]): Promise<SourceTableId[]> {
    const { registry } = this;
    const getRecord = (table: SourceTableId) => registry.getRecord(table) as TableRecord;
    const inactiveTables: SourceTableId[] = [];
    await forEachConcurrently(tables, MAX_CONCURRENT_TABLES, async (table) => {
      const opened = await runForTable(table, () => this.sink.openWriter(getRecord(table)));
      if (!opened) return void inactiveTables.push(table);
      const { writer, isShadowSwapped, targetKeySql } = opened;
      if (isShadowSwapped) registry.applyEvent(table, { kind: 'shadowSwapped' });
      if (targetKeySql) registry.applyEvent(table, { kind: 'updated', changes: { targetKeySql } });
      this.tables.set(toTableKey(table), new ActiveTable(registry, getRecord(table), writer));
    });
    return inactiveTables;
  }

  /** A missing shadow table ends the attempt, and the next one resyncs its table. */
  async activateTables(tables: SourceTableId[]): Promise<void> {
    const [table] = await this.tryActivateTables(tables);
    if (table) throw new Error(`The shadow table of table ${table.name} no longer exists in Doris`);
  }
}
