<!-- A 12.4 kg quadruped from primitives, with about the proportions of a Unitree Go1.
     x points forward and y to the left. The task adds the floor. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>

  <default>
    <geom contype="0" conaffinity="0" rgba="0.25 0.28 0.33 1"/>
    <joint axis="0 1 0" damping="0.1" armature="0.01"/>
    <position kp="35" kv="0.7" forcerange="-24 24"/>
    <default class="hip">
      <joint axis="1 0 0" range="-0.8 0.8"/>
      <geom type="cylinder" size="0.045 0.025" zaxis="0 1 0" mass="0.6"/>
    </default>
    <default class="thigh">
      <joint range="-0.7 2.6"/>
      <geom type="capsule" size="0.02" fromto="0 0 0 0 0 -0.21" mass="0.4" rgba="0.75 0.78 0.82 1"/>
    </default>
    <default class="knee_motor">
      <geom type="cylinder" size="0.04 0.02" zaxis="0 1 0" mass="0.55"/>
    </default>
    <default class="calf">
      <joint range="-2.7 -0.8" armature="0.02"/>
      <geom type="capsule" size="0.011" fromto="0 0 0 0 0 -0.21" mass="0.15"/>
      <position forcerange="-35 35"/>
    </default>
    <default class="foot">
      <geom size="0.022" pos="0 0 -0.21" mass="0.05" contype="1" priority="1" friction="0.8"
            solref="0.01" rgba="0.92 0.45 0.09 1"/>
    </default>
  </default>

  <worldbody>
    <body name="trunk" pos="0 0 0.45">
      <freejoint name="base"/>
      <geom type="box" size="0.17 0.07 0.05" mass="5.2" rgba="0.15 0.39 0.92 1"/>
      <geom name="head" type="box" size="0.045 0.04 0.035" pos="0.215 0 0.015" mass="0.2"/>

      <body name="FL_hip" pos="0.19 0.05 0">
        <joint name="FL_hip" class="hip"/>
        <geom class="hip" pos="0 0.03 0"/>
        <body name="FL_thigh" pos="0 0.08 0">
          <joint name="FL_thigh" class="thigh"/>
          <geom class="knee_motor"/>
          <geom class="thigh"/>
          <body name="FL_calf" pos="0 0 -0.21">
            <joint name="FL_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="FL_foot" class="foot"/>
          </body>
        </body>
      </body>

      <body name="FR_hip" pos="0.19 -0.05 0">
        <joint name="FR_hip" class="hip"/>
        <geom class="hip" pos="0 -0.03 0"/>
        <body name="FR_thigh" pos="0 -0.08 0">
          <joint name="FR_thigh" class="thigh"/>
          <geom class="knee_motor"/>
          <geom class="thigh"/>
          <body name="FR_calf" pos="0 0 -0.21">
            <joint name="FR_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="FR_foot" class="foot"/>
          </body>
        </body>
      </body>

      <body name="RL_hip" pos="-0.19 0.05 0">
        <joint name="RL_hip" class="hip"/>
        <geom class="hip" pos="0 0.03 0"/>
        <body name="RL_thigh" pos="0 0.08 0">
          <joint name="RL_thigh" class="thigh"/>
          <geom class="knee_motor"/>
          <geom class="thigh"/>
          <body name="RL_calf" pos="0 0 -0.21">
            <joint name="RL_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="RL_foot" class="foot"/>
          </body>
        </body>
      </body>

      <body name="RR_hip" pos="-0.19 -0.05 0">
        <joint name="RR_hip" class="hip"/>
        <geom class="hip" pos="0 -0.03 0"/>
        <body name="RR_thigh" pos="0 -0.08 0">
          <joint name="RR_thigh" class="thigh"/>
          <geom class="knee_motor"/>
          <geom class="thigh"/>
          <body name="RR_calf" pos="0 0 -0.21">
            <joint name="RR_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="RR_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="FL_hip" joint="FL_hip" class="hip"/>
    <position name="FL_thigh" joint="FL_thigh" class="thigh"/>
    <position name="FL_calf" joint="FL_calf" class="calf"/>
    <position name="FR_hip" joint="FR_hip" class="hip"/>
    <position name="FR_thigh" joint="FR_thigh" class="thigh"/>
    <position name="FR_calf" joint="FR_calf" class="calf"/>
    <position name="RL_hip" joint="RL_hip" class="hip"/>
    <position name="RL_thigh" joint="RL_thigh" class="thigh"/>
    <position name="RL_calf" joint="RL_calf" class="calf"/>
    <position name="RR_hip" joint="RR_hip" class="hip"/>
    <position name="RR_thigh" joint="RR_thigh" class="thigh"/>
    <position name="RR_calf" joint="RR_calf" class="calf"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0 0.315 1 0 0 0  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6"/>
  </keyframe>
</mujoco>
