import type { StoreOptions } from './job-store';

export async function openStore(name: string | undefined, options: StoreOptions) {
  if (options.state !== undefined) {
    return (await import('./file-store')).createFileStore(options.state, name);
  }
  if (name === undefined)
    throw new Error('Pass a job name, or --state for a job that runs locally');
  // Accepts the form that kubectl prints: `streamingjob.doris-streaming.dev/shop`.
  const bareName = name.slice(name.indexOf('/') + 1);
  return (await import('./cluster-store')).createClusterStore(bareName, options);
}
