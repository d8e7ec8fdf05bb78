import type { IncomingMessage } from 'http';
import { ZodError } from 'zod';
import { numberedReport, WORKER_CALLS, WorkerCall } from '../../api/worker-pod';
import { describeError, OwnershipLostError } from '../../common/errors';
import { HttpServer, ListenAddress, HttpResponse, startHttpServer } from '../../common/http-server';
import { log } from '../../common/log';
import { workerRequestCounter } from '../metrics';
import type { AssignmentHandler } from './assignments';
import type { Caller } from './ownership';
import type { PodAuthenticator } from './pod-identity';
import type { ReportHandler } from './reports';

const MAX_BODY_BYTES = 64 * 2 ** 20;
const ROUTE = /^\/v1\/jobs\/([a-z0-9][-.a-z0-9]*)\/([a-z-]+)$/;

export interface EndpointHandlers {
  authenticator: PodAuthenticator;
  assignments: AssignmentHandler;
  reports: ReportHandler;
}

/** Serves the calls of src/api/worker-pod.ts. It is stateless, so any replica can handle a call. */
export function serveWorkers(
  listen: ListenAddress,
  endpoint: EndpointHandlers,
): Promise<HttpServer> {
  return startHttpServer(listen, async (request) => {
    const [, job, name] = ROUTE.exec(request.url ?? '') ?? [];
    const call = WORKER_CALLS.find((call) => call === name);
    if (!call || request.method !== 'POST') return { status: 404, body: 'No such call' };
    const reply = await handleCall(endpoint, job, call, request).catch((error: unknown) => {
      const body = describeError(error);
      if (error instanceof OwnershipLostError) return { status: 409, body };
      log.warn({ job, call, error: body }, 'Worker call failed');
      return { status: 503, body };
    });
    workerRequestCounter.inc({ call, code: reply.status });
    return reply;
  });
}

async function handleCall(
  { authenticator, assignments, reports }: EndpointHandlers,
  job: string,
  call: WorkerCall,
  request: IncomingMessage,
): Promise<HttpResponse> {
  const token = /^Bearer (\S+)$/.exec(request.headers.authorization ?? '')?.[1];
  const pod = token && (await authenticator.authenticateToken(token));
  if (!pod)
    return { status: 401, body: 'The token is missing, invalid or not bound to an existing pod' };
  const caller: Caller = { pod, job: { namespace: pod.namespace, name: job } };
  switch (call) {
    case 'assignment':
      return createJsonReply(await assignments.assignTask(caller));
    case 'last-task':
      return createJsonReply(await assignments.assignLastTask(caller));
    case 'ownership':
      return createJsonReply(await assignments.confirmOwnership(caller));
    case 'report': {
      const body = await readBody(request);
      if (body === undefined) return { status: 400, body: 'The report is larger than 64 MiB' };
      const parsed = parseReport(body);
      if (typeof parsed === 'string') return { status: 400, body: parsed };
      return createJsonReply(await reports.recordReport(caller, parsed));
    }
  }
}

function createJsonReply(value: unknown): HttpResponse {
  return { status: 200, body: JSON.stringify(value ?? null), contentType: 'application/json' };
}

/** Returns `undefined` if the body exceeds `MAX_BODY_BYTES`. */
async function readBody(request: IncomingMessage): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  let byteCount = 0;
  for await (const chunk of request) {
    byteCount += chunk.length;
    if (byteCount <= MAX_BODY_BYTES) chunks.push(chunk);
  }
  return byteCount <= MAX_BODY_BYTES ? Buffer.concat(chunks).toString() : undefined;
}

/** Returns the report, or an error message if `body` is invalid. */
function parseReport(body: string) {
  try {
    return numberedReport.parse(JSON.parse(body));
  } catch (error) {
    if (!(error instanceof ZodError)) return describeError(error);
    const [{ path, message }] = error.issues;
    return `${path.join('.')}: ${message}`;
  }
}
