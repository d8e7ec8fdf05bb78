import type { TargetSpec } from '../api/spec';

/** Short, so that the frontend still balances loads and avoids an unavailable backend. */
const REDIRECT_TTL_MS = 1000;

export interface Route {
  server: string;
  expiryTime: number;
}

/** Selects each load's first server. For small tables, a redirect costs as much as the load. */
export class LoadRoutes {
  /** Backends that have just completed a load. Each entry is used for one more load. */
  private cachedRoutes: Route[] = [];
  private nextBackendIndex = 0;

  constructor(private readonly target: Pick<TargetSpec, 'url' | 'backendUrls'>) {}

  selectRoute(): Route {
    const { url, backendUrls = [] } = this.target;
    if (backendUrls.length > 0) {
      return { server: backendUrls[this.nextBackendIndex++ % backendUrls.length], expiryTime: 0 };
    }
    const now = Date.now();
    this.cachedRoutes = this.cachedRoutes.filter(({ expiryTime }) => expiryTime > now);
    return this.cachedRoutes.pop() ?? { server: url, expiryTime: now + REDIRECT_TTL_MS };
  }

  /** Records that the load with this route succeeded at `backend`. */
  recordSuccess({ expiryTime }: Route, backend: string): void {
    if (expiryTime > Date.now()) this.cachedRoutes.push({ server: backend, expiryTime });
  }
}
