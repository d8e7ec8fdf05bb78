import { computeDigest } from '../../common/digest';
import { StallError } from '../../common/errors';
import type { Doris } from '../../doris/doris';
import { normalizeTableName, quoteTableName, TableName } from '../../doris/names';
import { hasRows } from '../../doris/tables';
import { createCheckpointLostProblem } from '../ownership/table-ownership';
import type { Ledger } from '../ownership/ledger';

/** The ledger scope that stores, for each table, the insert count of the jobs with this name. */
const LEDGER_SCOPE = 'inserts';
const MAX_OFFSET_BYTES = 200;
/** The ledger value with which the user forces an offset. The next INSERT overwrites it. */
const FORCED_OFFSET_VALUE = 'overruled';

/** User settings that determine where the job resumes, such as an offset or a resync request. */
export type RecoveryRequests = (string | undefined)[];

/** User settings that let a job resume when the ledger's insert count exceeds the checkpoint's. */
export interface RecoveryOptions {
  /** `offset` and `resync` are set only if the checkpoint has not handled them yet. */
  offset: string | undefined;
  resync: string | undefined;
  /** Returns whether `offset` may precede `lastInsertOffset`. */
  canPrecede(lastInsertOffset: string): boolean;
  instructions: string;
}

interface RecoveryResult {
  insertCount: number;
  /** Whether the ledger has a count for the table. */
  isCounted: boolean;
  /** A resync request that an earlier job handled. Set if an offset lets this job resume. */
  handledResync?: string;
}

/** Returns the label of the ledger load that counts the INSERT with `label`. */
export const getCountLabel = (label: string): string => `${label}_count`;

/**
 * Protects a table in which a repeated INSERT duplicates rows. Each INSERT is counted in the
 * checkpoint and then in the ledger, so a higher ledger count indicates a lost or outdated status.
 */
export class InsertCounter {
  private readonly ledgerKey = normalizeTableName(this.doris.capabilities, this.target.table);

  constructor(
    private readonly doris: Doris,
    private readonly ledger: Ledger,
    private readonly target: TableName,
    private readonly insertTimeoutSeconds: number | undefined,
  ) {}

  /**
   * Returns the count to resume from. If the ledger's count exceeds `checkpointCount`, stalls
   * unless `options` has a request that no earlier job used: an old one may remain in the manifest.
   * An offset must also not precede the last INSERT, which a killed worker's status offset may do.
   */
  async resume(
    checkpointCount: number | undefined,
    options: RecoveryOptions,
  ): Promise<RecoveryResult> {
    const { ledger } = this;
    const requestKeys = getDistinctRequests([options.offset, options.resync]).map(
      this.getRequestKey,
    );
    const ledgerValues = await ledger.read(LEDGER_SCOPE, [this.ledgerKey, ...requestKeys]);
    const [, count = '0', label, lastInsertOffset] =
      /^(\d+) (\S*) (.*)/s.exec(ledgerValues.get(this.ledgerKey) ?? '') ?? [];
    const insertCount = Math.max(Number(count), checkpointCount ?? 0);
    const result = { insertCount, isCounted: ledgerValues.has(this.ledgerKey) };
    if (insertCount === (checkpointCount ?? 0)) return result;

    // The earlier job's last INSERT may still be running.
    const hasCommitted =
      label === '' || (await ledger.waitForLabelOutcome(label, this.insertTimeoutSeconds));
    const isInserted = label === '' || (hasCommitted && !(await ledger.isRevoked(label)));
    // If the label of the count has expired in Doris, the INSERT's label may have expired too.
    const isPossiblyInserted =
      isInserted || !(await ledger.waitForLabelOutcome(getCountLabel(label)));
    const { offset, resync } = options;
    const isNewRequest = (request?: string) =>
      request !== undefined && !ledgerValues.has(this.getRequestKey(request));
    const hasValidRequest =
      isNewRequest(resync) ||
      (offset !== undefined &&
        ledgerValues.get(this.getRequestKey(offset)) === FORCED_OFFSET_VALUE) ||
      (isNewRequest(offset) &&
        !(isPossiblyInserted && lastInsertOffset && options.canPrecede(lastInsertOffset)));
    if (hasValidRequest || !(await hasRows(this.doris, this.target))) {
      if (!hasCommitted) await ledger.revokeLabel(label);
      return {
        ...result,
        handledResync: hasValidRequest && !isNewRequest(resync) ? resync : undefined,
      };
    }

    let instructions =
      options.instructions +
      (lastInsertOffset ? describeLastInsert(isInserted, lastInsertOffset) : '');
    if (offset !== undefined) {
      const sql = ledger.formatInsertStatement({
        scope: LEDGER_SCOPE,
        key: this.getRequestKey(offset),
        value: FORCED_OFFSET_VALUE,
      });
      instructions += `. The configured offset may duplicate rows. Run ${sql} to start from it anyway`;
    }
    if (checkpointCount === undefined) {
      const { reason, message } = createCheckpointLostProblem(this.target, instructions);
      throw new StallError(reason, message);
    }
    throw new StallError(
      'CheckpointOutdated',
      `The checkpoint is older than the last INSERT by a job of this name into ` +
        `${quoteTableName(
          this.target,
        )}, so resuming would duplicate rows. Restore the newest status. ` +
        `Otherwise: ${instructions}.`,
    );
  }

  /**
   * Call after the checkpoint stores `count` and before the INSERT is sent. An undefined `label`
   * means that all counted INSERTs have committed.
   */
  recordCount(
    count: number,
    label: string | undefined,
    offset: string | undefined,
    requests: RecoveryRequests,
  ): Promise<void> {
    const isWithinSizeLimit = offset !== undefined && Buffer.byteLength(offset) <= MAX_OFFSET_BYTES;
    const rows = [
      {
        scope: LEDGER_SCOPE,
        key: this.ledgerKey,
        value: `${count} ${label ?? ''} ${isWithinSizeLimit ? offset : ''}`,
      },
      ...getDistinctRequests(requests).map((request) => ({
        scope: LEDGER_SCOPE,
        key: this.getRequestKey(request),
        value: '',
      })),
    ];
    return this.ledger.write(rows, label && getCountLabel(label));
  }

  private readonly getRequestKey = (request: string) =>
    `${this.ledgerKey}/${computeDigest(request)}`;
}

const getDistinctRequests = (requests: RecoveryRequests) => [
  ...new Set(requests.flatMap((request) => request ?? [])),
];

function describeLastInsert(isInserted: boolean, offset: string): string {
  return isInserted
    ? `. That job's last INSERT reached the offset ${offset}`
    : `. That job's last INSERT targeted the offset ${offset}; check whether its rows exist`;
}
