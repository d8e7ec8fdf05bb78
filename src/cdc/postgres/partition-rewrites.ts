// A partition gets a new file from VACUUM FULL, CLUSTER or a TRUNCATE of its root, after which Doris
// has the right rows. It also gets one from a TRUNCATE of the partition itself, which the WAL stream
// omits. The system catalog does not distinguish these, so this module looks for other proof.
import { StallError } from '../../common/errors';
import type { KeyRange } from '../table';
import type { Query } from './connection';
import type { Relation } from './keys';
import type { Server } from './server';
import type { Table } from './table';
import { isXidBefore, readSnapshot } from './visibility';

const LOCK_TIMEOUT_MS = 100;
/** The number of a partition's rows that are searched for one that survived the rewrite. */
const SAMPLE_ROWS = 1000;

/** What polls observed while a partition had one file. */
interface FileObservation {
  /** Every transaction before this one had ended at the latest of those polls. */
  horizonXid: number;
  /** Whether the file had no pages at one of them. `undefined` until it is measured. */
  wasEmpty?: boolean;
}

/** The last TRUNCATE of a partitioned table in the WAL. */
interface Truncation {
  xid: number;
  /** By OID, the number of RELATION messages in the rest of that transaction. */
  relationCounts: Map<number, number>;
}

interface PartitionSample {
  oid: number;
  /** The transaction that last updated the partition's `pg_class` row. */
  classXid: number;
  /** The transactions that wrote its first `SAMPLE_ROWS` rows. */
  rowXids: number[];
}

/** Proves that rewritten partitions have lost no rows. Its evidence does not survive a restart. */
export class PartitionRewriteTracker {
  /** By the root's OID, and then by `formatFileKey`. */
  private readonly observations = new Map<number, Map<string, FileObservation>>();
  /** By the root's OID. */
  private readonly truncations = new Map<number, Truncation>();
  /** The relations for which the reader has received a row since their root's last TRUNCATE. */
  private readonly writtenOids = new Set<number>();
  /** The relations with a RELATION message since the last poll that found them. */
  private readonly recentOids = new Set<number>();

  constructor(private readonly server: Server) {}

  /** A RELATION message precedes a partition's first row, and its first after any TRUNCATE. */
  recordRelation(oid: number, xid: number): void {
    this.writtenOids.add(oid);
    this.recentOids.add(oid);
    for (const { xid: truncateXid, relationCounts } of this.truncations.values()) {
      if (truncateXid === xid) relationCounts.set(oid, (relationCounts.get(oid) ?? 0) + 1);
    }
  }

  recordTruncation({ detail }: Table, xid: number): void {
    // PostgreSQL 13 does not repeat a RELATION message after a TRUNCATE that reuses the file.
    if (detail.partitions === undefined || this.server.version < 14) return;
    this.truncations.set(detail.oid, { xid, relationCounts: new Map() });
    for (const oid of Object.keys(detail.partitions)) this.writtenOids.delete(Number(oid));
  }

  /** `current` is the catalog's version of `stored`, and was read after `horizonXid`. */
  async recordFiles(stored: Table, current: Table, horizonXid: number): Promise<void> {
    const previous = this.observations.get(current.detail.oid);
    const files = new Map<string, FileObservation>();
    for (const key of listFileKeys(stored)) {
      const observation = previous?.get(key);
      if (observation) files.set(key, observation);
    }
    const unmeasured = new Map<string, FileObservation>();
    for (const key of listFileKeys(current)) {
      const observation = { ...previous?.get(key), horizonXid };
      files.set(key, observation);
      if (observation.wasEmpty === undefined) unmeasured.set(key, observation);
    }
    this.observations.set(current.detail.oid, files);
    for (const [oid, state] of Object.entries(current.detail.partitions ?? {})) {
      if (state === stored.detail.partitions?.[oid]) this.recentOids.delete(Number(oid));
    }
    if (unmeasured.size === 0) return;
    const emptyKeys = await findEmptyFiles(this.server, [...unmeasured.keys()]);
    if (emptyKeys === undefined) return;
    for (const [key, observation] of unmeasured) observation.wasEmpty = emptyKeys.has(key);
  }

  /**
   * Samples `partitions` of `stored`. Returns `undefined` if one is locked, or else a predicate for
   * whether none has lost rows. Call that once the reader has passed the current end of the WAL.
   */
  async prepareProof(stored: Table, partitions: Relation[]): Promise<(() => boolean) | undefined> {
    if (partitions.length === 0) return () => true;
    const snapshot = await readSnapshot(this.server);
    const samples = await this.server.pool
      .tryWithLockTimeout(LOCK_TIMEOUT_MS, (query) => samplePartitions(query, partitions))
      .catch((error: unknown) => {
        // A grant on the root does not allow a query that names a partition.
        if (error instanceof StallError && error.reason === 'SourcePrivilegeMissing') return null;
        throw error;
      });
    if (samples === undefined) return undefined;
    const isIntact = (sample: PartitionSample) => {
      const truncation = this.truncations.get(stored.detail.oid);
      // A later TRUNCATE of the root has removed any stale row from Doris.
      if (truncation && !snapshot.isVisible(truncation.xid)) return true;
      return (
        this.hasKeptRows(sample, this.getObservation(stored, sample.oid)) ||
        (truncation !== undefined && isLastTruncation(sample, truncation))
      );
    };
    return () => samples !== null && samples.every(isIntact);
  }

  /**
   * Returns ranges that contain all rows of the removed partitions `oids`, or `undefined`. Call it
   * once the reader has passed their removal. A partition that was attached with other bounds since
   * the last poll, and then written, has had another RELATION message.
   */
  getRemovedRanges(stored: Table, oids: number[]): KeyRange[] | undefined {
    const ranges = oids.flatMap((oid) => {
      const hasSameBounds = this.getObservation(stored, oid) && !this.recentOids.has(oid);
      return (hasSameBounds && stored.detail.partitionRanges?.[oid]) || [];
    });
    return ranges.length === oids.length ? ranges : undefined;
  }

  private getObservation({ detail }: Table, oid: number): FileObservation | undefined {
    const key = formatFileKey(oid, detail.partitions?.[oid] ?? '');
    return this.observations.get(detail.oid)?.get(key);
  }

  /** VACUUM FULL and CLUSTER keep each row's xid. No row from before a TRUNCATE remains after it. */
  private hasKeptRows({ oid, rowXids }: PartitionSample, observation?: FileObservation): boolean {
    if (observation === undefined) return false;
    if (rowXids.length === 0) return observation.wasEmpty === true && !this.writtenOids.has(oid);
    return rowXids.some((xid) => isXidBefore(xid, observation.horizonXid));
  }
}

/**
 * Whether the partition was not truncated again after `truncation`. Inside that transaction, another
 * TRUNCATE would reuse the file, and show only as missing rows or a second RELATION message.
 */
function isLastTruncation(sample: PartitionSample, { xid, relationCounts }: Truncation): boolean {
  const relationCount = relationCounts.get(sample.oid) ?? 0;
  if (relationCount === 0) return sample.classXid === xid;
  return relationCount === 1 && sample.rowXids.includes(xid);
}

async function samplePartitions(query: Query, partitions: Relation[]): Promise<PartitionSample[]> {
  const samples: PartitionSample[] = [];
  for (const { oid, sqlName } of partitions) {
    // The name may refer to another table by now.
    const [{ classXid, rowXids }] = await query<Omit<PartitionSample, 'oid'>>(
      `SELECT (SELECT xmin::text::oid FROM pg_class WHERE oid = $1) AS "classXid", ARRAY(
         SELECT DISTINCT xmin::text::oid
         FROM (SELECT xmin, tableoid FROM ONLY ${sqlName} LIMIT ${SAMPLE_ROWS}) t
         WHERE tableoid = $1) AS "rowXids"`,
      [oid],
    );
    samples.push({ oid, classXid, rowXids });
  }
  return samples;
}

/** Returns those of `fileKeys` whose file has no pages, or `undefined` if a partition is locked. */
function findEmptyFiles({ pool }: Server, fileKeys: string[]): Promise<Set<string> | undefined> {
  return pool.tryWithLockTimeout(LOCK_TIMEOUT_MS, async (query) => {
    // The relfilenode is read after the size, which proves that the size is of that file.
    const rows = await query<{ key: string }>(
      `SELECT key FROM unnest($1::text[]) key, CAST(split_part(key, '@', 1) AS oid) AS oid
       WHERE CASE WHEN pg_relation_size(oid) = 0
         THEN pg_relation_filenode(oid)::text = split_part(key, '@', 2) END`,
      [fileKeys],
    );
    return new Set(rows.map(({ key }) => key));
  });
}

/** Returns `oid@relfilenode@attachXid`. */
const formatFileKey = (oid: number | string, state: string) => `${oid}@${state}`;

function listFileKeys({ detail }: Table): string[] {
  return Object.entries(detail.partitions ?? {}).map(([oid, state]) => formatFileKey(oid, state));
}
