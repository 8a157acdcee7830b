import { VOLUME_ATTACHMENTS } from '../../functions/adapters/kube/kinds.ts';
import type { PersistentVolume, PersistentVolumeClaim, Pod, VolumeAttachment } from '../../shared/model/kube.ts';
import { sha256 } from '../aws/token.ts';
import type { Agent } from '../client/agent.ts';
import type { Informer } from '../client/informer.ts';
import type { SecondsRange } from '../random.ts';
import { claimIdsOf, diskOfVolume } from '../scheduler/volumes.ts';

const ATTACH: SecondsRange = [2, 4];
const DETACH: SecondsRange = [5, 10];
/** Kubernetes waits this long for a dead kubelet to unmount a volume, before it detaches it by force. */
const FORCED_DETACH: SecondsRange = [360, 370];
const SHARED_MODES = ['ReadWriteMany', 'ReadOnlyMany'];

interface Attachment {
  volume: string;
  nodeName: string;
  /** Pods' UIDs. */
  users: Set<string | undefined>;
  created: Promise<VolumeAttachment | undefined>;
  isDetaching: boolean;
  onDetached: (() => void)[];
}

/** The attach-detach controller, with the driver's attacher. */
export class Attachments {
  private readonly byName = new Map<string, Attachment>();

  constructor(
    private readonly agent: Agent,
    private readonly claims: Informer<PersistentVolumeClaim>,
    private readonly volumes: Informer<PersistentVolume>,
  ) {}

  /** Resolves once the pod's volumes are on its node. It waits for a volume that is attached to another node. */
  async attach(pod: Pod, nodeName: string, isWanted: () => boolean): Promise<void> {
    for (const id of claimIdsOf(pod)) {
      const claim = this.claims.get(id);
      const volume = this.volumes.get(claim?.spec.volumeName ?? '');
      const disk = volume && diskOfVolume(volume);
      if (!disk || claim?.spec.accessModes?.some((mode) => SHARED_MODES.includes(mode))) continue;
      const blocking = (): Attachment | undefined => this.blockingAttachment(volume, nodeName);
      for (let other = blocking(); other; other = blocking())
        await new Promise<void>((resolve) => other?.onDetached.push(resolve));
      if (!isWanted()) return;
      const name = `csi-${sha256(disk.id + disk.driver + nodeName)}`;
      const attachment = this.byName.get(name) ?? this.create(name, disk.driver, volume.metadata.name, nodeName);
      attachment.users.add(pod.metadata.uid);
      await attachment.created;
    }
  }

  release(pod: Pod, wasUnmounted: boolean): void {
    if (claimIdsOf(pod).length === 0) return;
    for (const [name, attachment] of this.byName) {
      if (!attachment.users.delete(pod.metadata.uid) || attachment.users.size > 0) continue;
      attachment.isDetaching = true;
      this.agent.spawn(async () => {
        const object = await attachment.created;
        await this.agent.pause(wasUnmounted ? DETACH : FORCED_DETACH);
        if (object) await this.agent.kube.delete(VOLUME_ATTACHMENTS, object);
        this.byName.delete(name);
        for (const resume of attachment.onDetached) resume();
      });
    }
  }

  private blockingAttachment({ metadata }: PersistentVolume, nodeName: string): Attachment | undefined {
    return [...this.byName.values()].find(
      (other) => other.volume === metadata.name && (other.nodeName !== nodeName || other.isDetaching),
    );
  }

  private create(name: string, attacher: string, volume: string, nodeName: string): Attachment {
    const { agent } = this;
    const attach = async (): Promise<VolumeAttachment | undefined> => {
      const spec = { attacher, nodeName, source: { persistentVolumeName: volume } };
      await agent.kube.create(VOLUME_ATTACHMENTS, { metadata: { name }, spec });
      await agent.pause(ATTACH);
      return agent.kube.patch(VOLUME_ATTACHMENTS, { name }, { status: { attached: true } }, 'status');
    };
    const attachment: Attachment = {
      volume,
      nodeName,
      users: new Set(),
      created: attach(),
      isDetaching: false,
      onDetached: [],
    };
    this.byName.set(name, attachment);
    return attachment;
  }
}
