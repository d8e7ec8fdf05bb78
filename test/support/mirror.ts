import { afterAll, afterEach, beforeAll, expect } from 'vitest';
import { DatabaseOptions, startDoris } from '../stack';
import type { Doris } from '../stack/doris';
import { LocalJob, createTargetSpec } from './local-job';
import { expectSameRows } from './same-rows';
import { createSourceDatabase, SourceDatabase, SourceKind, startSource } from './source-database';
import { createDorisClient, SqlClient, TextRow } from './sql-client';

/** A mirror job with a dedicated source database and Doris database. */
export class Mirror {
  readonly job: LocalJob;
  readonly target: SqlClient;
  /** Unless set, drift fails the test: its repair would hide a lost or wrong row. */
  expectsDrift = false;

  constructor(readonly source: SourceDatabase, readonly doris: Doris, fields: object) {
    this.target = createDorisClient(doris);
    this.job = new LocalJob(
      {
        properties: { maxInterval: 1, flushInterval: 0.05 },
        source: source.createSpec({ offset: 'initial', ...fields }),
        target: createTargetSpec(doris, { database: source.name }),
      },
      { source: source.password, doris: doris.password },
    );
  }

  /** The job's `spec.source.mysql` or `spec.source.postgres`, to edit. */
  get sourceSpec() {
    return Object.values(this.job.spec.source)[0] as Record<string, unknown>;
  }

  /** For a test that modifies Doris, and expects another mechanism to detect or repair that. */
  disableDriftDetection(): this {
    this.job.spec.properties.driftDetection = 'disabled';
    return this;
  }

  qualifyTargetTable(table: string): string {
    return `${this.source.name}.\`${table}\``;
  }

  readTargetRows(table: string, columns = '*'): Promise<TextRow[]> {
    return this.target.query(`SELECT ${columns} FROM ${this.qualifyTargetTable(table)}`);
  }

  async listTargetTables(): Promise<string[]> {
    const rows = await this.target.query(`SHOW TABLES FROM ${this.source.name}`);
    return rows.map((row) => Object.values(row)[0]).sort();
  }

  /** Waits until each table has the source's columns and rows. */
  async expectEqual(...tables: string[]): Promise<void> {
    for (const table of tables) await this.expectRows(table, `SELECT * FROM ${table}`);
  }

  /** Waits until the Doris `table` contains the rows that `sql` returns in the source. */
  async expectRows(table: string, sql: string, columns = '*'): Promise<void> {
    await this.job.waitUntil(async () => {
      expectSameRows(
        await this.readTargetRows(table, columns),
        await this.source.query(sql),
        table,
      );
    });
  }

  async dispose(): Promise<void> {
    const state = await this.job.readState().catch(() => undefined);
    await this.job.dispose();
    await Promise.all([this.source.close(), this.target.close()]);
    if (!this.expectsDrift) expect(state?.observation?.drift?.lastDetection).toBeUndefined();
  }
}

/** Starts a Doris for the tests of this file or block. */
export function useDoris(options?: Parameters<typeof startDoris>[0]): () => Doris {
  let doris: Doris;
  beforeAll(async () => void (doris = await startDoris(options)));
  afterAll(() => doris?.stop());
  return () => doris;
}

/** Starts a source for the tests of this block. Each call then runs `sql` in a new database. */
export function useMirrors(
  kind: SourceKind,
  doris: () => Doris,
  { databaseName, ...options }: DatabaseOptions & { databaseName?: string } = {},
) {
  let server;
  const mirrors: Mirror[] = [];
  const settings = kind === 'postgres' ? { max_replication_slots: 100 } : {};
  beforeAll(async () => {
    server = await startSource[kind]({
      ...options,
      settings: { ...settings, ...options.settings },
    });
  });
  afterEach(() => Promise.all(mirrors.splice(0).map((mirror) => mirror.dispose())));
  afterAll(() => server?.stop());
  return async (
    sql: string | ((source: SourceDatabase) => string),
    fields: object = {},
    target = doris(),
  ) => {
    const source = await createSourceDatabase(kind, server, databaseName);
    const mirror = new Mirror(source, target, fields);
    mirrors.push(mirror);
    if (sql) await source.query(typeof sql === 'string' ? sql : sql(source));
    return mirror;
  };
}
