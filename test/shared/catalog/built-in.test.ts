import { describe, expect, it } from 'vitest';
import { builtInCatalog } from '../../../shared/catalog/built-in.ts';

const typeNamed = (name) => builtInCatalog().instanceTypes.find((type) => type.name === name);

describe('the built-in catalog', () => {
  it('has 1,152 distinct types, each with plausible figures', () => {
    const { instanceTypes, zones } = builtInCatalog();
    expect(new Set(instanceTypes.map((type) => type.name)).size).toBe(1152);
    const unsound = instanceTypes.filter(
      (type) =>
        ![type.vcpus, type.memoryMib, type.maxEnis, type.ipv4PerEni, type.ebsAttachments?.count].every((n) => n > 0) ||
        type.offerings.length === 0 ||
        !type.offerings.every((each) => each.pricePerHour > 0 && zones.some((zone) => zone.name === each.zone)),
    );
    expect(unsound).toEqual([]);
  });

  it('is read once', () => {
    expect(builtInCatalog()).toBe(builtInCatalog());
  });

  it('offers Spot at the On-Demand price where the saving is zero', () => {
    const { offerings, interruptionRate } = typeNamed('a1.large');
    expect(offerings.filter((each) => each.zone === 'us-east-1a')).toMatchObject([
      { capacityType: 'on-demand', pricePerHour: 0.051 },
      { capacityType: 'spot', pricePerHour: 0.051 },
    ]);
    expect(interruptionRate).toBe(0.25);
  });

  it('offers no Spot where the saving is unknown', () => {
    const { offerings, interruptionRate } = typeNamed('u-6tb1.56xlarge');
    expect(new Set(offerings.map((each) => each.capacityType))).toEqual(new Set(['on-demand']));
    expect(interruptionRate).toBeUndefined();
  });
});
