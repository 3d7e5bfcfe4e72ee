<!DOCTYPE qgis [
  <!ENTITY here "status IS NOT 'rejected' AND presence IS NOT 'missing'">
  <!ENTITY edge '<prop k="outline_color" v="#ffffff"/><prop k="outline_width" v="0.2"/>'>
  <!ENTITY faults "('missing_clip', 'missing_nut', 'missing_insulation_block')">
  <!ENTITY shrinks '<prop k="size_unit" v="RenderMetersInMapUnits"/><prop k="outline_color" v="#ffffff"/>
    <prop k="outline_width" v="0.3"/><prop k="outline_width_unit" v="RenderMetersInMapUnits"/><prop k="outline_width_map_unit_scale" v="3x:0,0,1,0.02,1,0.3"/>'>
]>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <!-- Faults shrink as the map zooms out, so that they leave the rails visible. -->
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Missing clip" filter="condition = 'missing_clip' AND &here;"/>
      <rule symbol="1" label="Missing nut" filter="condition = 'missing_nut' AND &here;"/>
      <rule symbol="2" label="Missing insulation block" filter="condition = 'missing_insulation_block' AND &here;"/>
      <rule symbol="3" label="Sound" filter="condition = 'normal' AND &here;" scalemaxdenom="150"/>
      <rule symbol="4" label="Not assessable" filter="coalesce(condition, 'not_assessable') = 'not_assessable' AND &here;" scalemaxdenom="150"/>
      <rule symbol="5" label="No longer found" filter="presence = 'missing' AND status IS NOT 'rejected'"/>
      <rule symbol="6" label="Fault to review" filter="status = 'review' AND condition IN &faults;" scalemaxdenom="1000"/>
      <rule symbol="7" label="Other to review" filter="status = 'review' AND coalesce(condition, '') NOT IN &faults;" scalemaxdenom="150"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker">
        <layer class="SimpleMarker" pass="4"><prop k="name" v="equilateral_triangle"/><prop k="size" v="4.4"/><prop k="color" v="#cc3311"/><prop k="size_map_unit_scale" v="3x:0,0,1,3,1,4.4"/>&shrinks;</layer>
      </symbol>
      <symbol name="1" type="marker">
        <layer class="SimpleMarker" pass="3"><prop k="name" v="diamond"/><prop k="size" v="3.6"/><prop k="color" v="#ee7733"/><prop k="size_map_unit_scale" v="3x:0,0,1,2.4,1,3.6"/>&shrinks;</layer>
      </symbol>
      <symbol name="2" type="marker">
        <layer class="SimpleMarker" pass="2"><prop k="name" v="circle"/><prop k="size" v="2.8"/><prop k="color" v="#882255"/><prop k="size_map_unit_scale" v="3x:0,0,1,1.8,1,2.8"/>&shrinks;</layer>
      </symbol>
      <symbol name="3" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="square"/><prop k="size" v="1.1"/><prop k="color" v="#555555"/>&edge;</layer></symbol>
      <symbol name="4" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="square"/><prop k="size" v="1.2"/><prop k="color" v="#ffffff"/><prop k="outline_color" v="#777777"/><prop k="outline_width" v="0.25"/></layer></symbol>
      <symbol name="5" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="cross2"/><prop k="size" v="2.4"/><prop k="color" v="#cc3311"/><prop k="outline_color" v="#cc3311"/><prop k="outline_width" v="0.6"/></layer></symbol>
      <symbol name="6" type="marker"><layer class="SimpleMarker" pass="0"><prop k="name" v="circle"/><prop k="size" v="5.6"/><prop k="color" v="238,51,119,40"/><prop k="outline_color" v="#ee3377"/><prop k="outline_width" v="0.35"/></layer></symbol>
      <symbol name="7" type="marker"><layer class="SimpleMarker" pass="0"><prop k="name" v="circle"/><prop k="size" v="2.8"/><prop k="color" v="238,51,119,40"/><prop k="outline_color" v="#ee3377"/><prop k="outline_width" v="0.35"/></layer></symbol>
    </symbols>
  </renderer-v2>
</qgis>
