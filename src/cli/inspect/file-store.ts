import { realpath } from 'fs/promises';
import type { Phase } from '../../api/status';
import { readLatestRequests, writeFileRequest } from '../../worker/host/file-requests';
import { JobState, readState } from '../../worker/host/state-file';
import { StateLock } from '../../worker/host/state-lock';
import type { JobStore } from './job-store';

export function createFileStore(file: string, name: string | undefined): JobStore {
  const loadState = async () => {
    const state = await readState(file);
    if (!state) throw new Error(`${file} contains no state; pass the job's state file`);
    if (name !== undefined && name !== state.name) {
      throw new Error(`${file} contains the state of job ${state.name}, not of ${name}`);
    }
    return state;
  };
  return {
    async read() {
      const state = await loadState();
      const realPath = await realpath(file);
      const isRunning = await StateLock.isLocked(realPath);
      const stalled = state.state === 'stalled';
      const phase = getPhase(state.state, isRunning);
      const stopped = { reason: 'Stopped', message: 'No process runs the job' };
      const job = {
        id: state.uid,
        name: state.name,
        namespace: state.namespace,
        createTime: state.createTime,
        sourceType: state.fixedFields?.['spec.source'],
        phase,
        problem: phase === 'Paused' && !stalled ? stopped : state.problem ?? undefined,
        stalled,
        isIdle: !isRunning,
        reportTime: state.reportTime,
        ...state.totals,
        ...state.observation,
        tables: state.tables ?? [],
      };
      const requests = (await readLatestRequests(realPath, state)).current;
      return { job, tasks: state.tasks ?? [], requests, checkpoint: state.checkpoint };
    },
    async request(request, value) {
      await writeFileRequest(file, (await loadState()).uid, { [request]: value });
    },
  };
}

function getPhase(state: JobState['state'], isRunning: boolean): Phase {
  if (state === 'finished') return 'Finished';
  if (state === 'stalled' || !isRunning) return 'Paused';
  return state === 'running' ? 'Running' : 'Pending';
}
