import type { IncomingMessage } from 'http';
import type { Account } from '../accounts';
import type { Cluster } from '../cluster';
import { DorisError } from '../errors';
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

/** How long 4.x waits for the body of a load that it has redirected. */
const DRAIN_MS = 1000;

/** The frontend never reads a body, and reports errors with HTTP status 200. */
export function createFrontendHandler(cluster: Cluster): Handler {
  return async (request, response) => {
    const url = parseRequestUrl(request);
    const sendResponse = (code: number, msg: string, data: unknown, status?: number) =>
      replyJson(response, { msg, code, data, count: 0 }, status);
    if (url.pathname === '/api/health') {
      return sendResponse(0, 'success', {
        online_backend_num: Number(cluster.backend.up),
        total_backend_num: 1,
      });
    }
    const target = getStreamLoadTarget(request);
    const loadStateMatch =
      request.method === 'GET' && /^\/api\/([^/]+)\/get_load_state$/.exec(url.pathname);
    const isTwoPhase = getTwoPhaseDatabase(request) !== undefined;
    if (!target && !loadStateMatch && !isTwoPhase)
      return sendResponse(404, 'Not Found', url.pathname, 404);

    const account = authenticate(cluster, request);
    if (typeof account === 'string') return sendResponse(401, 'Unauthorized', account);

    if (loadStateMatch) {
      const database = decodeURIComponent(loadStateMatch[1]);
      const label = url.searchParams.get('label');
      if (!label) return sendResponse(403, 'Bad Request', 'No label selected');
      if (!cluster.databases.has(database)) {
        return sendResponse(
          1,
          'Error',
          new DorisError(`unknown databases, dbName=${database}`).message,
        );
      }
      const state = cluster.transactions.getLabelState(database, label);
      if (state !== 'UNKNOWN' || !cluster.version.cloud) return sendResponse(0, 'success', state);
      const failure = new DorisError(`getLabelState failed, errMsg:Label [${label}] has not found`);
      return sendResponse(1, 'Error', failure.message);
    }
    try {
      if (isTwoPhase) {
        return void response
          .writeHead(307, { Location: getRedirectUrl(cluster, request, account) })
          .end();
      }
      if (!expectsContinue(request)) {
        return replyJson(response, { status: 'FAILED', msg: 'There is no 100-continue header' });
      }
      account.requirePrivilege('LOAD', ...(target ?? []));
      response.writeHead(307, { Location: getRedirectUrl(cluster, request, account) });
      if (!cluster.version.isAtLeast('4.0')) return void response.end();
      response.flushHeaders();
      const drainTimer = setTimeout(() => response.end(), DRAIN_MS);
      response.once('close', () => clearTimeout(drainTimer));
    } catch (error) {
      if (!(error instanceof DorisError)) throw error;
      replyJson(response, { status: 'FAILED', msg: error.message });
    }
  };
}

function getRedirectUrl(cluster: Cluster, request: IncomingMessage, account: Account): string {
  cluster.resolveComputeGroup(account, getRequestedComputeGroup(cluster, decodeHeaders(request)));
  cluster.requireBackend();
  const userInfo = `${encodeURIComponent(account.name)}:${encodeURIComponent(account.password)}@`;
  return cluster.getBackendUrl(`${parseRequestUrl(request).pathname}?`, userInfo);
}
