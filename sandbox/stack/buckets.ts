import { createHash } from 'node:crypto';
import { GetObjectCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import { awsError, type FakeService, fakeService, notSimulated, route } from '../aws/service.ts';
import type { Runtime } from './runtime.ts';

export type Bucket = Map<string, { bytes: Buffer; etag: string; modifiedAtMs: number }>;

/** `mayList` matters because S3 tells a missing key from a forbidden one only to those who may list the bucket. */
export function s3Service(
  { clock }: Runtime,
  buckets: ReadonlyMap<string, Bucket>,
  mayList: (caller: string, bucket: string) => boolean,
): FakeService {
  const bucketNamed = (name = ''): Bucket => {
    const bucket = buckets.get(name);
    if (!bucket) throw awsError('NoSuchBucket', 'The specified bucket does not exist', 404);
    return bucket;
  };
  return fakeService([
    route(PutObjectCommand, ({ Bucket, Key = '', Body = '', IfMatch, IfNoneMatch }) => {
      if (typeof Body !== 'string' && !(Body instanceof Uint8Array)) throw notSimulated('a streamed S3 upload');
      const current = bucketNamed(Bucket).get(Key);
      if ((IfNoneMatch && current) || (IfMatch && IfMatch !== current?.etag))
        throw awsError('PreconditionFailed', 'At least one of the preconditions did not hold', 412);
      const bytes = Buffer.from(Body);
      const etag = `"${createHash('md5').update(bytes).digest('hex')}"`;
      bucketNamed(Bucket).set(Key, { bytes, etag, modifiedAtMs: clock.now() });
      return { ETag: etag };
    }),
    route(GetObjectCommand, ({ Bucket = '', Key = '', IfNoneMatch }, caller) => {
      const object = bucketNamed(Bucket).get(Key);
      if (!object && !mayList(caller, Bucket)) throw awsError('AccessDenied', 'Access Denied', 403);
      if (!object) throw awsError('NoSuchKey', 'The specified key does not exist.', 404);
      // A 304 has no body, so the SDK has no better name for it.
      if (IfNoneMatch === object.etag) throw awsError('304', 'UnknownError', 304);
      return {
        ETag: object.etag,
        LastModified: new Date(object.modifiedAtMs),
        ContentLength: object.bytes.length,
        Body: { transformToString: async () => object.bytes.toString() },
      };
    }),
  ]);
}
