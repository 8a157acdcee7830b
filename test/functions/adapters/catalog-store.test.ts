import { once } from 'node:events';
import { createServer } from 'node:http';
import { GetObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { describe, expect, it, onTestFinished } from 'vitest';
import { catalogReader } from '../../../functions/adapters/catalog-store.ts';
import { awsError } from '../../../sandbox/aws/service.ts';
import { createWorld, failWith, worldWithCatalog } from '../catalog/world.ts';

const OUTAGE = awsError('InternalError', 'We encountered an internal error', 500);

describe('the catalog reader', () => {
  it('has nothing until a catalog is stored', async () => {
    expect(await catalogReader(createWorld().ports)()).toBeUndefined();
  });

  it('gives the same object until the catalog changes', async () => {
    const world = worldWithCatalog();
    const read = catalogReader(world.ports);
    const first = await read();
    expect(await read()).toBe(first);
    world.store({ ...first, pricedAt: 'later' }, '"next"');
    expect((await read()).pricedAt).toBe('later');
  });

  it.each([
    ['fails', (world) => world.spoil(GetObjectCommand, failWith(OUTAGE)), /internal error/],
    ['holds rubbish', (world) => world.store('null', '"next"'), /s3:\/\/catalog\/.* cannot be read: catalog: null/],
    ['holds no types', (world) => world.store({ ...world.stored(), instanceTypes: [] }, '"next"'), /no instance types/],
    [
      'holds a type without its offerings',
      (world) =>
        world.store(
          { ...world.stored(), instanceTypes: [{ ...world.stored().instanceTypes[0], offerings: 0 }] },
          '"next"',
        ),
      /catalog\.instanceTypes\[0\]\.offerings: 0 is not a list/,
    ],
  ])('keeps its last catalog when S3 %s, and throws if it has none', async (_, spoil, message) => {
    const world = worldWithCatalog();
    const read = catalogReader(world.ports);
    const first = await read();
    spoil(world);
    expect(await read()).toBe(first);
    await expect(catalogReader(world.ports)()).rejects.toThrow(message);
  });

  it('understands how the real SDK reports a 304', async () => {
    const world = worldWithCatalog();
    const statuses = [];
    const server = createServer((request, response) => {
      statuses.push(request.headers['if-none-match'] === '"one"' ? 304 : 200);
      response.writeHead(statuses.at(-1), { etag: '"one"' }).end(JSON.stringify(world.stored()));
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const s3 = new S3Client({
      region: 'us-east-1',
      endpoint: `http://127.0.0.1:${server.address().port}`,
      forcePathStyle: true,
      maxAttempts: 1,
      credentials: { accessKeyId: 'test', secretAccessKey: 'test' },
    });
    onTestFinished(() => {
      s3.destroy();
      server.close();
    });
    const read = catalogReader({ ...world.ports, aws: { s3 } });
    expect(await read()).toBe(await read());
    expect(statuses).toEqual([200, 304]);
    expect(world.logs).toEqual([]);
  });
});
