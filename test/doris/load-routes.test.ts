import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { LoadRoutes } from '../../src/doris/load-routes';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

it('reuses a backend for one load per success, and routes through the frontend every second', () => {
  const routes = new LoadRoutes({ url: 'frontend' });
  routes.recordSuccess(routes.selectRoute(), 'backend');
  vi.advanceTimersByTime(600);
  const reused = routes.selectRoute();
  expect([reused.server, routes.selectRoute().server]).toEqual(['backend', 'frontend']);

  routes.recordSuccess(reused, 'backend');
  vi.advanceTimersByTime(600);
  expect(routes.selectRoute().server).toBe('frontend');
});

it('selects backendUrls round-robin, regardless of successes', () => {
  const routes = new LoadRoutes({ url: 'frontend', backendUrls: ['a', 'b'] });
  const servers = [1, 2, 3].map(() => {
    const route = routes.selectRoute();
    routes.recordSuccess(route, route.server);
    return route.server;
  });
  expect(servers).toEqual(['a', 'b', 'a']);
});
