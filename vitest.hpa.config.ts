import { defineConfig } from 'vitest/config';
import cluster from './vitest.cluster.config.ts';

// `npm run test:hpa`: a surge beside the real HorizontalPodAutoscaler controller, which acts only every 15 seconds.
export default defineConfig({ test: { ...cluster.test, include: ['test/cluster/hpa.slow.ts'] } });
