import type { BatchBoundary } from '../batch-boundary';

/** The part of a `BatchBoundary` that cascades use. They neither change a table nor save. */
export type CascadeBoundary = Pick<
  BatchBoundary,
  'position' | 'lastReadPosition' | 'rereadKeys' | 'waitForLoads' | 'waitUntilPublished'
>;
