import type { IncomingMessage } from 'http';
import type { Cluster } from '../cluster';
import { DorisError, createNotModelledError } from '../errors';
import { authenticate, decodeHeaders } from './server';

/** Handles `_stream_load_2pc` on the backend, and returns the reply. Only `abort` is modelled. */
export function abortByLabel(cluster: Cluster, request: IncomingMessage, database: string): object {
  const { label, txn_operation: operation } = decodeHeaders(request);
  const { version, transactions } = cluster;
  if (operation !== 'abort' || label === undefined) {
    return { status: 'Fail', msg: createNotModelledError('two-phase commit').message };
  }
  if (!version.isAtLeast('2.1')) return { status: 'Fail', msg: 'convert txn_id [] failed' };
  try {
    const account = authenticate(cluster, request);
    if (typeof account === 'string') throw new DorisError(account);
    const transaction = transactions.findPrepared(database, label);
    if (!transaction) throw new DorisError(`transaction not found, label=${label}`);
    // In cloud mode the backend sends no table name, so a table-level grant does not match.
    account.requirePrivilege('LOAD', database, version.cloud ? '' : transaction.table.name);
    transactions.abort(transaction, 'User Abort');
  } catch (error) {
    if (!(error instanceof DorisError)) throw error;
    // In cloud mode the backend ignores the frontend's response, and reports success.
    if (!version.cloud) return { status: 'ANALYSIS_ERROR', msg: error.message };
  }
  return { status: 'Success', msg: `label [${label}] abort successfully.` };
}
