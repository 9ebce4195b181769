from lightloom.study.run import run


def study(switch):
    return run(
        {
            "job": {"model": "llama-3.1-70b", "parallel": {"tensor": 8, "pipeline": 8, "data": 8}},
            "gpus": {"count": 512},
            "scale_up": {"size": 8, "switch": "electrical"},
            "scale_out": {"pod": 64, "uplinks": 32, "bandwidth": "25 Gb/s", "switch": switch},
            "faults": {"mtbf": {"link": "200 days"}, "remedy": "reroute", "links": {"warned_share": 0}},
            "days": 5,
            "runs": 2,
        }
    )


def test_steering_gains_goodput_and_is_not_credited_to_prediction():
    steered = study("mems")
    assert any(gain["steered_mlu"] < gain["fixed_mlu"] for gain in steered.to_dict()["steering"])
    reactive, predictive = (steered.design.campaign.policies[name] for name in ("reactive", "predictive"))
    assert predictive.goodput > reactive.goodput
    assert steered.to_dict()["policies"]["predictive"]["gain_at_equal_cost"] == 0


def test_a_fat_tree_is_not_steered():
    fixed = study("fat-tree")
    policies = fixed.design.campaign.policies
    assert not fixed.steering and policies["predictive"].goodput == policies["reactive"].goodput
