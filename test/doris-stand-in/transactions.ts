import { setTimeout as sleep } from 'timers/promises';
import { allocateId, Table } from './data/table';
import { DorisError } from './errors';
import type { FaultInjector } from './faults';
import type { Version } from './version';

export type TransactionState = 'PREPARE' | 'COMMITTED' | 'VISIBLE' | 'ABORTED';

/** A load or an INSERT, as the control API lists it. */
export interface TransactionRecord {
  id: number;
  kind: 'load' | 'insert';
  database: string;
  table: string;
  label: string;
  state: TransactionState;
  rows: number;
  /** A load's request headers, without credentials. */
  headers?: Record<string, string>;
  computeGroup?: string;
  abortReason?: string;
  /** The number of earlier transactions with this label. All of them were aborted. */
  earlierAbortCount: number;
  /** Milliseconds since the epoch. */
  begunAt: number;
  finishedAt?: number;
}

export interface Transaction {
  record: TransactionRecord;
  table: Table;
  truncationCount: number;
  timer: NodeJS.Timeout;
  /** Cloud mode: past its timeout, so it cannot commit, but still in state PREPARE. */
  isExpired?: boolean;
}

export interface CommitOutcome {
  visible: boolean;
  dropReply: boolean;
}

export class LabelInUseError extends DorisError {
  constructor(readonly existing: TransactionRecord) {
    super(
      `Label [${existing.label}] has already been used, relate to txn [${existing.id}], status [${existing.state}].`,
    );
  }
}

const LABEL_RETENTION_MS = 12 * 3_600_000;
const LABELS_PER_DATABASE = 2000;
const LABEL_CLEANUP_INTERVAL_MS = 30_000;
const MAX_HISTORY = 100_000;
/** Cloud mode's `recycle_interval_seconds` and `max_num_aborted_txn`. */
const RECYCLE_INTERVAL_MS = 3_600_000;
const MAX_ABORTS_PER_LABEL = 100;

/** Manages labels and the lifecycle of their transactions. */
export class TransactionManager {
  readonly history: TransactionRecord[] = [];
  readonly rowCounts: Record<string, number> = {};
  private readonly labels = new Map<string, Map<string, TransactionRecord>>();
  private readonly running = new Set<Transaction>();

  constructor(private readonly version: Version, private readonly faults: FaultInjector) {
    setInterval(() => {
      this.expireLabels(Infinity, Date.now() - LABEL_RETENTION_MS);
      if (version.isAtLeast('2.0')) this.expireLabels(LABELS_PER_DATABASE);
    }, LABEL_CLEANUP_INTERVAL_MS);
  }

  begin(
    table: Table,
    timeoutSeconds: number,
    details: Pick<TransactionRecord, 'kind' | 'label' | 'headers' | 'computeGroup'>,
  ): Transaction {
    const { database } = table;
    const { label } = details;
    const pattern = `^[-_A-Za-z0-9${this.version.isAtLeast('2.0') ? ':' : ''}]{1,128}$`;
    if (!new RegExp(pattern).test(label)) {
      throw new DorisError(`Label format error. regex: ${pattern}, label: ${label}`);
    }
    const labels = this.labels.get(database) ?? new Map<string, TransactionRecord>();
    const existing = labels.get(label);
    if (existing && existing.state !== 'ABORTED') throw new LabelInUseError(existing);
    const earlierAbortCount = existing ? existing.earlierAbortCount + 1 : 0;
    if (this.version.cloud && earlierAbortCount >= MAX_ABORTS_PER_LABEL) {
      throw new DorisError(
        `too many aborted txn for label=${label} txn_id=${allocateId()}, please check your data quality`,
      );
    }
    const limit = this.version.isAtLeast('2.0') ? 1000 : 100;
    if ([...this.running].filter((other) => other.table.database === database).length >= limit) {
      throw new DorisError(
        `current running txns on db ${database} is ${limit}, larger than limit ${limit}`,
      );
    }

    const record: TransactionRecord = {
      ...details,
      id: allocateId(),
      database,
      table: table.name,
      state: 'PREPARE',
      rows: 0,
      earlierAbortCount,
      begunAt: Date.now(),
    };
    labels.delete(label);
    this.labels.set(database, labels.set(label, record));
    if (this.history.push(record) > MAX_HISTORY) this.history.shift();
    const timer = setTimeout(
      () => this.applyTimeout(transaction),
      Math.min(timeoutSeconds * 1000, 2 ** 31 - 1),
    );
    const transaction: Transaction = {
      record,
      table,
      truncationCount: table.truncationCount,
      timer,
    };
    this.running.add(transaction);
    return transaction;
  }

  /** Does nothing if the transaction is already committed or aborted. */
  abort(transaction: Transaction, abortReason: string): void {
    if (transaction.record.state !== 'PREPARE') return;
    transaction.record.abortReason = abortReason;
    this.finish(transaction, 'ABORTED');
  }

  abortAll(reason: string): void {
    for (const transaction of this.running) this.abort(transaction, reason);
  }

  /** Acts as if the timeout of each running transaction had elapsed. */
  applyTimeouts(): void {
    for (const transaction of this.running) this.applyTimeout(transaction);
  }

  /** Returns the transaction in state PREPARE that has `label`, if there is one. */
  findPrepared(database: string, label: string): Transaction | undefined {
    const record = this.labels.get(database)?.get(label);
    if (record?.state !== 'PREPARE') return undefined;
    return [...this.running].find((transaction) => transaction.record === record);
  }

  async commit(
    transaction: Transaction,
    rows: number,
    write: () => Promise<void>,
  ): Promise<CommitOutcome> {
    const { record, table } = transaction;
    const delayMs = record.kind === 'load' ? this.faults.takeCommitDelayMs(record.database) : 0;
    if (delayMs > 0) await sleep(delayMs);
    const fault =
      record.state === 'PREPARE' ? this.faults.takeFault(record.kind, table.name) : undefined;
    if (fault?.kind === 'fail') {
      this.abort(transaction, fault.message);
      throw new DorisError(fault.message);
    }
    if (fault?.kind === 'holdBeforeCommit') await this.faults.waitForRelease(record.label);
    if (table.state === 'DROPPED') this.abort(transaction, `unknown table, tableId=${table.id}`);
    if (table.truncationCount !== transaction.truncationCount)
      this.abort(transaction, 'partition does not exist');
    if (record.state === 'ABORTED') {
      throw new DorisError(
        `transaction [${record.id}] is already aborted. abort reason: ${record.abortReason}`,
      );
    }

    if (transaction.isExpired) {
      const message = `txn is expired, not allow to commit txn_id=${record.id}`;
      this.abort(transaction, message);
      throw new DorisError(message);
    }

    Object.assign(record, { state: 'COMMITTED', rows });
    const isPublishDelayed = fault?.kind === 'publishTimeout';
    const delay =
      isPublishDelayed &&
      (fault.visibleAfterMs === undefined
        ? this.faults.waitForRelease(record.label)
        : sleep(fault.visibleAfterMs));
    // Versions are published in order, so a delayed publish blocks later commits to the table.
    const published = table.enqueueWrite(async () => {
      await delay;
      await write().catch((error) => {
        this.finish(transaction, 'ABORTED');
        throw error;
      });
      table.visibleVersion++;
      this.finish(transaction, 'VISIBLE');
      const name = `${record.database}.${record.table}`;
      this.rowCounts[name] = (this.rowCounts[name] ?? 0) + rows;
    });
    if (isPublishDelayed) published.catch(console.error);
    else await published;
    if (fault?.kind === 'holdAfterCommit') await this.faults.waitForRelease(record.label);
    if (fault?.kind === 'failAfterCommit') throw new DorisError(fault.message);
    return { visible: !isPublishDelayed, dropReply: fault?.kind === 'dropReply' };
  }

  getLabelState(database: string, label: string): TransactionState | 'UNKNOWN' {
    return this.labels.get(database)?.get(label)?.state ?? 'UNKNOWN';
  }

  listRunning(table: Table): TransactionRecord[] {
    return [...this.running].filter((other) => other.table === table).map(({ record }) => record);
  }

  /** Deletes finished labels older than `finishedBefore` or a database's newest `keepCount`. */
  expireLabels(keepCount: number, finishedBefore = 0): void {
    for (const labels of this.labels.values()) {
      const finished = [...labels.values()].filter((record) => record.finishedAt);
      finished.forEach(({ label, finishedAt = 0 }, index) => {
        if (index < finished.length - keepCount || finishedAt < finishedBefore)
          labels.delete(label);
      });
    }
  }

  deleteLabels(database: string): void {
    this.labels.delete(database);
  }

  /** In cloud mode only the recycler aborts a transaction that has timed out. */
  private applyTimeout(transaction: Transaction): void {
    if (!this.version.cloud) return this.abort(transaction, 'timeout by txn manager');
    transaction.isExpired = true;
    clearTimeout(transaction.timer);
    transaction.timer = setTimeout(() => this.abort(transaction, 'timeout'), RECYCLE_INTERVAL_MS);
  }

  private finish(transaction: Transaction, state: TransactionState): void {
    const { record } = transaction;
    clearTimeout(transaction.timer);
    Object.assign(record, { state, finishedAt: Date.now() });
    this.running.delete(transaction);
    // Labels expire in the order in which they finished.
    const labels = this.labels.get(record.database);
    if (labels?.get(record.label) === record && labels.delete(record.label))
      labels.set(record.label, record);
  }
}
