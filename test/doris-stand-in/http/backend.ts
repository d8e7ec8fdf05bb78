import { randomUUID } from 'crypto';
import type { IncomingMessage, ServerResponse } from 'http';
import { finished } from 'stream/promises';
import { setTimeout as sleep } from 'timers/promises';
import type { Cluster } from '../cluster';
import { DorisError } from '../errors';
import { LabelInUseError, Transaction } from '../transactions';
import { abortByLabel } from './abort-by-label';
import { LoadBody, createCountingBody, createTableBody } from './load-body';
import {
  authenticate,
  expectsContinue,
  getTwoPhaseDatabase,
  Handler,
  decodeHeaders,
  replyJson,
  getRequestedComputeGroup,
  getStreamLoadTarget,
  parseRequestUrl,
} from './server';
import { throttleBody } from './throttle';

const MAX_TIMEOUT_SECONDS = 259_200;

export function createBackendHandler(cluster: Cluster): Handler {
  return async (request, response) => {
    const target = getStreamLoadTarget(request);
    if (target) return new StreamLoad(cluster, request, response).run(...target);
    const database = getTwoPhaseDatabase(request);
    if (database !== undefined)
      return replyJson(response, abortByLabel(cluster, request, database));
    const { pathname, searchParams } = parseRequestUrl(request);
    const log =
      pathname === '/api/_load_error_log' && cluster.errorLogs.get(searchParams.get('file') ?? '');
    response
      .writeHead(log ? 200 : 404, { 'Content-Type': 'text/plain; charset=utf-8' })
      .end(log || 'Not Found');
  };
}

/** An error that originates in the backend. Other errors are relayed from the frontend. */
class LoadError extends Error {
  constructor(readonly status: string, message: string) {
    super(message);
  }
}

class StreamLoad {
  private readonly startTime = Date.now();
  private readonly headers: Record<string, string>;
  private readonly label: string;
  private transaction?: Transaction;
  private body?: LoadBody;
  private bytes = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
  ) {
    this.headers = decodeHeaders(request);
    const { label, group_commit: mode, 'transfer-encoding': encoding } = this.headers;
    // 4.1 prepares a chunked load for the table's group commit mode, and discards its label.
    const losesLabel = cluster.version.isAtLeast('4.1') && encoding && mode !== 'off_mode';
    this.label = losesLabel || label === undefined ? randomUUID() : label;
  }

  async run(database: string, table: string): Promise<void> {
    const { cluster, request } = this;
    try {
      const transaction = (this.transaction = this.beginTransaction(database, table));
      const body = (this.body = (cluster.options.sink ? createCountingBody : createTableBody)(
        cluster,
        transaction.table,
        this.headers,
      ));
      if (expectsContinue(request)) this.response.writeContinue();
      const { latencyMs, bytesPerSecond } = cluster.options.sink ?? {};
      const waitForParser = bytesPerSecond ? throttleBody(request, bytesPerSecond) : undefined;
      request.on('data', (chunk: Buffer) => {
        this.bytes += chunk.length;
        body.write(chunk);
      });
      try {
        await finished(request);
      } catch {
        return cluster.transactions.abort(transaction, 'sender is gone');
      }
      await waitForParser?.();
      await body.end();
      const { loaded, filtered } = body.getCounts();
      if (filtered / (loaded + filtered) > Number(this.headers.max_filter_ratio ?? 0)) {
        throw new LoadError(
          cluster.version.isAtLeast('2.1') ? 'DATA_QUALITY_ERROR' : 'INTERNAL_ERROR',
          'too many filtered rows',
        );
      }
      if (latencyMs) await sleep(latencyMs);
      const outcome = await cluster.transactions.commit(transaction, loaded, () => body.store());
      if (outcome.dropReply) this.response.destroy();
      else if (outcome.visible) this.reply('Success', 'OK');
      else
        this.reply(
          'Publish Timeout',
          this.formatStatusMessage(
            'PUBLISH_TIMEOUT',
            'transaction commit successfully, BUT data will be visible later',
          ),
        );
    } catch (error) {
      this.replyWithError(error as Error);
    }
  }

  private beginTransaction(database: string, name: string): Transaction {
    const { cluster, headers } = this;
    const account = authenticate(cluster, this.request);
    if (typeof account === 'string') throw new LoadError('NOT_AUTHORIZED', account);
    if (
      cluster.version.isAtLeast('2.1') &&
      !headers['content-length'] &&
      !headers['transfer-encoding']
    ) {
      throw new LoadError(
        'INVALID_ARGUMENT',
        'content_length is empty and transfer-encoding!=chunked, please set content_length or transfer-encoding=chunked',
      );
    }
    const timeout = Number(headers.timeout ?? 600);
    if (!Number.isInteger(timeout))
      throw new LoadError('INVALID_ARGUMENT', 'Invalid timeout format');
    if (timeout < 1 || timeout > MAX_TIMEOUT_SECONDS) {
      throw new DorisError(
        `Invalid timeout: ${timeout}. Timeout should between 1 and ${MAX_TIMEOUT_SECONDS} seconds`,
      );
    }
    account.requirePrivilege('LOAD', database, name);
    const computeGroup = cluster.resolveComputeGroup(
      account,
      getRequestedComputeGroup(cluster, headers),
    );
    if (!cluster.databases.has(database))
      throw new DorisError(`unknown database, database=${database}`);
    const table = cluster.getDatabase(database).get(cluster.normalizeTableName(name));
    const notFoundMessage = cluster.version.isAtLeast('3.0') ? 'table not found' : 'unknown table';
    if (!table) throw new DorisError(`${notFoundMessage}, tableName=${name}`);
    return cluster.transactions.begin(table, timeout, {
      kind: 'load',
      label: this.label,
      headers,
      computeGroup,
    });
  }

  private replyWithError(error: Error): void {
    if (this.transaction) this.cluster.transactions.abort(this.transaction, error.message);
    if (!this.request.complete) this.response.setHeader('Connection', 'close');
    if (error instanceof LabelInUseError) {
      const ExistingJobStatus = error.existing.state === 'PREPARE' ? 'RUNNING' : 'FINISHED';
      return this.reply(
        'Label Already Exists',
        this.formatStatusMessage('LABEL_ALREADY_EXISTS', error.message),
        { ExistingJobStatus },
      );
    }
    if (error instanceof LoadError)
      return this.reply('Fail', this.formatStatusMessage(error.status, error.message));
    if (!(error instanceof DorisError)) console.error(error);
    // An injected message may already have a status prefix.
    const hasOwnStatus = error instanceof DorisError && error.detail.startsWith('[');
    this.reply(
      'Fail',
      hasOwnStatus ? error.detail : this.formatStatusMessage('ANALYSIS_ERROR', error.message),
    );
  }

  private formatStatusMessage(status: string, message: string): string {
    return this.cluster.version.isAtLeast('1.2') ? `[${status}]${message}` : message;
  }

  private reply(Status: string, Message: string, extraFields = {}): void {
    const {
      loaded = 0,
      filtered = 0,
      unselected = 0,
      errorLog = [],
    } = this.body?.getCounts() ?? {};
    replyJson(this.response, {
      TxnId: this.transaction?.record.id ?? -1,
      Label: this.label,
      ...(this.cluster.version.isAtLeast('1.2') && { Comment: this.headers.comment ?? '' }),
      TwoPhaseCommit: 'false',
      Status,
      ...extraFields,
      Message,
      NumberTotalRows: loaded + filtered + unselected,
      NumberLoadedRows: loaded,
      NumberFilteredRows: filtered,
      NumberUnselectedRows: unselected,
      LoadBytes: this.bytes,
      LoadTimeMs: Date.now() - this.startTime,
      BeginTxnTimeMs: 0,
      StreamLoadPutTimeMs: 0,
      ReadDataTimeMs: 0,
      WriteDataTimeMs: 0,
      CommitAndPublishTimeMs: 0,
      ...(filtered > 0 && { ErrorURL: this.cluster.publishErrorLog(errorLog) }),
    });
  }
}
